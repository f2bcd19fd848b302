package runtime

import (
	"errors"

	"github.com/pluglane/pluglane/runtime/internal/meter"
)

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
		fillMemory(in.Memory(), uint32(stack[0]), byte(stack[1]), uint32(stack[2]), in.session.Spend)
	},
	meter.Copy: func(in *instance, stack []uint64) {
		copyMemory(in.Memory(), uint32(stack[0]), uint32(stack[1]), uint32(stack[2]), in.session.Spend)
	},
	meter.Grown: func(in *instance, stack []uint64) {
		in.tableRefused = in.tableRefused || int32(stack[0]) < 0
		in.session.CheckTime()
	},
}

var errOutOfBounds = errors.New(trapPrefix + "out of bounds memory access")

// bulkPiece is how much is filled or copied between two chances to stop.
const bulkPiece = 256 << 10

func within(memory []byte, start, length uint32) []byte {
	if uint64(start)+uint64(length) > uint64(len(memory)) {
		panic(errOutOfBounds)
	}
	return memory[start:][:length]
}

func fillMemory(memory []byte, start uint32, value byte, length uint32, spend func(int)) {
	target := within(memory, start, length)
	for done := copy(target, []byte{value}); done < len(target); {
		piece := min(done, bulkPiece)
		spend(piece)
		done += copy(target[done:], target[:piece])
	}
}

func copyMemory(memory []byte, to, from, length uint32, spend func(int)) {
	target, source := within(memory, to, length), within(memory, from, length)
	for done := 0; done < len(source); done += bulkPiece {
		piece, at := min(bulkPiece, len(source)-done), done
		if to > from { // from the end, in case they overlap
			at = len(source) - done - piece
		}
		spend(piece)
		copy(target[at:at+piece], source[at:])
	}
}
