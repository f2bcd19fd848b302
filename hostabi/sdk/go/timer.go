//go:build wasip1

package pluglane

import "time"

// Now returns the time of this attempt. Under `host test` the clock is virtual.
func Now() time.Time {
	now, _ := instant("now")
	return now
}

// SetTimer has the plug called for this key after delay, with an empty message. It replaces a timer of
// the same name.
func SetTimer(name string, delay time.Duration) { SetInt("timer."+name, max(delay.Milliseconds(), 0)) }

// CancelTimer cancels a timer, if it is set.
func CancelTimer(name string) { Delete("timer." + name) }

// TimerDue returns when a timer is due.
func TimerDue(name string) (due time.Time, found bool) { return instant("timer." + name) }

// FiredTimer names the timer that this call is for. It is empty for an ordinary message.
func FiredTimer() string { return TextOr("timer", "") }

func instant(selector string) (time.Time, bool) {
	milliseconds, err := IntOr(selector, -1)
	if err != nil || milliseconds < 0 {
		return time.Time{}, false
	}
	return time.UnixMilli(milliseconds), true
}
