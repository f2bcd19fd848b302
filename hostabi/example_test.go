package hostabi_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/pluglane/pluglane/hostabi"
	"github.com/pluglane/pluglane/plugs/plugtest"
)

// A greeter stands in for an engine's instance of a module that sets the body to "hello".
type greeter struct{ session *hostabi.Session }

func (g *greeter) Memory() []byte   { return []byte("bodyhello") }
func (g *greeter) Arena(int) []byte { return nil }

func (g *greeter) Function(name, _ string) hostabi.Function {
	if name != "handle" {
		return nil
	}
	return func(stack []uint64) error {
		hostabi.Native.Offers("pluglane_v1")["set"].Call(g.session, []uint64{0, 4, 4, 5})
		stack[0] = 0 // pass
		return nil
	}
}

func ExampleSession() {
	guest := new(greeter)
	guest.session = hostabi.NewSession(&hostabi.Settings{
		Kind: hostabi.Native, Entry: "handle", Timeout: time.Second, Context: context.Background(),
	}, guest)
	if err := guest.session.Start(nil, slog.Default()); err != nil {
		log.Fatal(err)
	}
	message := plugtest.Message("")
	verdict, err := guest.session.Handle(plugtest.New(), message)
	fmt.Println(verdict, string(message.Body()), err)
	// Output: pass hello <nil>
}
