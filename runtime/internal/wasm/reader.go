package wasm

import (
	"encoding/binary"
	"fmt"
	"math"
	"unicode/utf8"
)

// A reader consumes data. After its first error it has no data left and returns zeros.
type reader struct {
	data []byte
	err  error
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
	r.data = nil
}

func (r *reader) malformed(format string, args ...any) {
	if r.err == nil {
		r.fail(fmt.Errorf("the file is damaged: %s; build or copy it again", fmt.Sprintf(format, args...)))
	}
}

func (r *reader) unsupported(feature string) {
	r.fail(fmt.Errorf("it uses %s, which WebAssembly 2.0 does not have; build it without that feature", feature))
}

func (r *reader) byte() byte {
	if len(r.data) == 0 {
		r.malformed("it ends too soon")
		return 0
	}
	value := r.data[0]
	r.data = r.data[1:]
	return value
}

func (r *reader) take(count uint32) []byte {
	if uint64(count) > uint64(len(r.data)) {
		r.malformed("it ends too soon")
		return nil
	}
	taken := r.data[:count:count]
	r.data = r.data[count:]
	return taken
}

func (r *reader) sized() []byte { return r.take(r.u32()) }

func (r *reader) name() string {
	name := r.sized()
	if !utf8.Valid(name) {
		r.malformed("a name is not UTF-8")
	}
	return string(name)
}

func (r *reader) u32() uint32 {
	value, size := binary.Uvarint(r.data)
	if size <= 0 || size > binary.MaxVarintLen32 || value > math.MaxUint32 {
		r.malformed("a number is cut short or too large")
		return 0
	}
	r.data = r.data[size:]
	return uint32(value)
}

// signed reads a number of that many bits.
func (r *reader) signed(bits int) (value int64) {
	for shift := 0; shift < bits; shift += 7 {
		next := r.byte()
		value |= int64(next&0x7f) << shift
		if next&0x80 != 0 {
			continue
		}
		group := int64(int8(next<<1) >> 1)
		if left := bits - shift; left < 7 && group>>(left-1) != 0 && group>>(left-1) != -1 {
			break
		}
		return value | group<<shift
	}
	r.malformed("a number is too large")
	return 0
}

func (r *reader) valueType() ValueType {
	valueType := r.byte()
	if valueTypeNames[valueType] == "" {
		r.unsupported(fmt.Sprintf("the value type %#x (garbage collection, typed references or exceptions)", valueType))
	}
	return valueType
}

func (r *reader) refType() ValueType {
	refType := r.valueType()
	if refType != FuncRef && refType != ExternRef {
		r.malformed("%s is not a reference type", valueTypeNames[refType])
	}
	return refType
}

func (r *reader) sizeRange() (size Range) {
	flags := r.byte()
	switch {
	case flags&4 != 0:
		r.unsupported("64-bit memory")
	case flags > 1:
		r.unsupported("shared memory (threads)")
	}
	size.Min = r.u32()
	if size.HasMax = flags == 1; size.HasMax {
		if size.Max = r.u32(); size.Max < size.Min {
			r.malformed("a greatest size is below the first")
		}
	}
	return size
}

// memoryIndex reads the byte that later versions of the format use to choose a memory.
func (r *reader) memoryIndex() {
	if r.byte() != 0 {
		r.unsupported("several memories")
	}
}
