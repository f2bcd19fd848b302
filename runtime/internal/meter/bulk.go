package meter

import "errors"

var errOutOfBounds = errors.New("the module trapped: out of bounds memory access")

// bulkPiece is how much is filled or copied between two chances to stop.
const bulkPiece = 256 << 10

func within(memory []byte, start, length uint32) []byte {
	if uint64(start)+uint64(length) > uint64(len(memory)) {
		panic(errOutOfBounds)
	}
	return memory[start:][:length]
}

// FillMemory is the work of the Fill hook. It tells spend of each piece before it fills it.
func FillMemory(memory []byte, operands []uint64, spend func(int)) {
	target, value := within(memory, uint32(operands[0]), uint32(operands[2])), byte(operands[1])
	for done := copy(target, []byte{value}); done < len(target); {
		piece := min(done, bulkPiece)
		spend(piece)
		done += copy(target[done:], target[:piece])
	}
}

// CopyMemory is the work of the Copy hook. It tells spend of each piece before it copies it.
func CopyMemory(memory []byte, operands []uint64, spend func(int)) {
	to, from, length := uint32(operands[0]), uint32(operands[1]), uint32(operands[2])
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
