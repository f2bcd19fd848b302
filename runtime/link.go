package runtime

import (
	"context"
	"errors"
	"slices"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/pluglane/pluglane/hostabi"
	"github.com/pluglane/pluglane/runtime/internal/meter"
	"github.com/pluglane/pluglane/runtime/internal/wasm"
)

// A hostFunc finds its instance in the context of the call, which is the instance itself.
type hostFunc func(*hostabi.Session, []uint64)

func (f hostFunc) Call(ctx context.Context, stack []uint64) { f(ctx.(*instance).session, stack) }

type hookFunc func(*instance, []uint64)

func (f hookFunc) Call(ctx context.Context, stack []uint64) { f(ctx.(*instance), stack) }

// link gives the engine the meter's hooks and the functions that the module imports, and no others,
// because each has to be compiled.
func (c *code) link(ctx context.Context, decoded *wasm.Module, kind *hostabi.Kind) (err error) {
	builders := map[string]wazero.HostModuleBuilder{}
	add := func(module, name, signature string, function api.GoFunction) {
		if builders[module] == nil {
			builders[module] = c.engine.NewHostModuleBuilder(module)
		}
		parsed := wasm.ParseFuncType(signature)
		builders[module].NewFunctionBuilder().WithGoFunction(function, parsed.Params, parsed.Results).Export(name)
	}
	for i, hook := range meter.Hooks {
		add(meter.Module, hook.Name, hook.Type, hooks[i])
	}
	imports := decoded.Imports
	if kind == hostabi.Extism {
		arena := assembleArenaModule()
		imports = slices.Concat(imports, arena.Imports)
		c.arena, err = c.engine.CompileModule(ctx, arena.Encode())
	}
	for _, entry := range imports {
		function := kind.Offers(entry.Module)[entry.Name]
		add(entry.Module, entry.Name, function.Signature, hostFunc(function.Call))
	}
	for _, builder := range builders {
		_, failure := builder.Instantiate(ctx)
		err = errors.Join(err, failure)
	}
	return err
}

// hooks are the host's side of the meter. Merely by being Go code they let the scheduler and the
// collector in.
var hooks = [len(meter.Hooks)]hookFunc{
	meter.Tick: func(in *instance, stack []uint64) {
		in.session.CheckTime()
		if err := in.stackError(); err != nil {
			panic(err)
		}
		in.ticked, stack[0] = true, meter.Fuel
	},
	meter.Fill: func(in *instance, stack []uint64) {
		meter.FillMemory(in.Memory(), stack, in.session.Spend)
	},
	meter.Copy: func(in *instance, stack []uint64) {
		meter.CopyMemory(in.Memory(), stack, in.session.Spend)
	},
	meter.Grown: func(in *instance, stack []uint64) {
		in.tableRefused = in.tableRefused || int32(stack[0]) < 0
		in.session.CheckTime()
	},
}
