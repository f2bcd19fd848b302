//go:build wasip1

// The conformance plug for Go. The suite in hostabi/sdk says what each operation must do.
package main

import (
	"errors"
	"time"

	pluglane "github.com/pluglane/pluglane/hostabi/sdk/go"
)

// Handle is called for each message.
//
//go:wasmexport handle
func Handle() int32 { return pluglane.Run(operate) }

// Other is a second entry point.
//
//go:wasmexport other
func Other() int32 {
	return pluglane.Run(func() (pluglane.Verdict, error) { return pluglane.Drop, nil })
}

func operate() (pluglane.Verdict, error) {
	from, to := pluglane.TextOr("header.from", "body"), pluglane.TextOr("header.to", "header.result")
	switch pluglane.TextOr("header.op", "") {
	case "copy":
		value, found := pluglane.Get(from)
		if !found {
			return pluglane.Drop, nil
		}
		pluglane.Set(to, value)
	case "text":
		return pass(to, pluglane.SetText)(pluglane.Text(from))
	case "text_or":
		pluglane.SetText(to, pluglane.TextOr(from, "absent"))
	case "int":
		return pass(to, pluglane.SetInt)(pluglane.Int(from))
	case "int_or":
		return pass(to, pluglane.SetInt)(pluglane.IntOr(from, -7))
	case "float":
		return pass(to, pluglane.SetFloat)(pluglane.Float(from))
	case "float_or":
		return pass(to, pluglane.SetFloat)(pluglane.FloatOr(from, 0.5))
	case "bool":
		pluglane.SetBool(to, pluglane.IsTrue(from))
	case "add":
		amount, err := pluglane.Int(from)
		if err != nil {
			return pluglane.Reject, err
		}
		return pass(to, pluglane.SetInt)(pluglane.Add("state.sum", amount))
	case "delete":
		pluglane.Delete(from)
	case "swap":
		first, _ := pluglane.Get(from)
		second, _ := pluglane.Get(to)
		pluglane.Set(from, second)
		pluglane.Set(to, first)
	case "emit":
		pluglane.Emit()
		pluglane.SetText("body", "second")
		pluglane.Emit()
		return pluglane.Drop, nil
	case "log":
		for _, level := range []pluglane.Level{pluglane.Debug, pluglane.Info, pluglane.Warn, pluglane.Error} {
			pluglane.Log(level, pluglane.TextOr(from, ""))
		}
	case "retry":
		return pluglane.Retry, errors.New(pluglane.TextOr(from, ""))
	case "reject":
		return pluglane.Reject, errors.New(pluglane.TextOr(from, ""))
	case "panic":
		panic(pluglane.TextOr(from, ""))
	case "fault":
		pluglane.Set(to, make([][]byte, 1)[len(from)])
	case "now":
		pluglane.SetInt(to, pluglane.Now().UnixMilli())
	case "set_timer":
		pluglane.SetTimer(from, 1500*time.Millisecond)
	case "cancel_timer":
		pluglane.CancelTimer(from)
	case "timer_due":
		due, found := pluglane.TimerDue(from)
		if !found {
			return pluglane.Drop, nil
		}
		pluglane.SetInt(to, due.UnixMilli())
	case "get":
		return fetch(pluglane.Request{URL: from}, to)
	case "post":
		body, _ := pluglane.Get("body")
		return fetch(pluglane.Request{URL: from, Method: "POST", Headers: map[string]string{"X-One": "1", "X-Two": "2"}, Body: body}, to)
	default:
		timer := pluglane.FiredTimer()
		if timer == "" {
			return pluglane.Drop, nil
		}
		pluglane.SetText(to, timer)
	}
	return pluglane.Pass, nil
}

func pass[T any](to string, set func(string, T)) func(T, error) (pluglane.Verdict, error) {
	return func(value T, err error) (pluglane.Verdict, error) {
		set(to, value)
		return pluglane.Pass, err
	}
}

func fetch(request pluglane.Request, to string) (pluglane.Verdict, error) {
	response, err := pluglane.Fetch(request)
	if err != nil {
		return pluglane.Retry, err
	}
	pluglane.SetInt(to, int64(response.Status))
	pluglane.Set("body", response.Body)
	pluglane.SetText("header.answer", pluglane.TextOr("response.header.x-answer", ""))
	return pluglane.Pass, nil
}

func main() {}
