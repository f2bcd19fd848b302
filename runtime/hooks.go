package runtime

import "github.com/pluglane/pluglane/runtime/internal/meter"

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
