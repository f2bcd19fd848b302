package plugtest_test

import (
	"fmt"

	"github.com/pluglane/pluglane/plugs"
	"github.com/pluglane/pluglane/plugs/plugtest"
)

func Example() {
	// This plug passes a body only if it differs from the key's last one.
	changes := plugs.Func(func(attempt plugs.Attempt, message *plugs.Message) (plugs.Verdict, error) {
		last, found, err := attempt.State([]byte("last"))
		if err != nil {
			return plugs.Reject, err
		}
		if found && string(last) == string(message.Body()) {
			return plugs.Drop, nil
		}
		return plugs.PassOrReject(attempt.SetState([]byte("last"), message.Body()))
	})

	attempt := plugtest.New()
	attempt.Values["last"] = []byte("on")
	attempt.Limit.StateValue = 8
	for _, body := range []string{"on", "off", "far too long"} {
		fmt.Println(changes.Handle(attempt, plugtest.Message(body)))
	}
	fmt.Println(string(attempt.Values["last"]))
	// Output:
	// drop <nil>
	// pass <nil>
	// reject the state value is larger than 8 B (limits.state_value)
	// off
}
