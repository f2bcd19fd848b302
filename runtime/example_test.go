package runtime_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"time"

	"github.com/pluglane/pluglane/plugs"
	"github.com/pluglane/pluglane/plugs/plugtest"
	"github.com/pluglane/pluglane/runtime"
)

// This runs the balance example on two messages of one key.
func Example() {
	wasm := runtime.New(runtime.Host{})
	defer wasm.Close()
	module, err := wasm.Load(context.Background(), "balance", runtime.Options{
		Path: "../plugins/examples/balance/balance.wasm", Timeout: time.Second, Memory: 16 * plugs.MiB,
	})
	if err != nil {
		log.Panic(err)
	}
	defer module.Close()
	plug := module.NewPlug()
	defer plug.(io.Closer).Close()

	attempt := plugtest.New() // keeps the key's state
	for _, body := range []string{`{"amount":30}`, `{"amount":12}`} {
		message := plugtest.Message(body)
		verdict, err := plug.Handle(attempt, message)
		fmt.Println(verdict, string(message.Body()), err)
	}
	// Output:
	// pass {"amount":30,"balance":30} <nil>
	// pass {"amount":12,"balance":42} <nil>
}
