package runtime

import (
	"fmt"

	"github.com/tetratelabs/wazero/experimental"

	"github.com/pluglane/pluglane/plugs"
)

// A memory is a guest's linear memory, outside the Go heap. It is what enforces the memory limit.
type memory struct {
	mapping
	size    int
	limit   int
	refused bool // the guest asked for more than it could have
}

// A mapping is address space, the start of which can be used.
type mapping struct {
	reserved  []byte
	committed int
}

// spares are small mappings that were wiped. A command gets an instance for each message, and unmapping
// one interrupts every core, which takes longer than wiping it.
var spares = make(chan mapping, 16)

const largestSpare = 512 << 10

func newMapping(size int) (m mapping, err error) {
	select {
	case m = <-spares:
		if len(m.reserved) == size {
			return m, nil
		}
		m.release()
	default:
	}
	reserved, err := reserve(size)
	return mapping{reserved: reserved}, err
}

func (m mapping) release() { _ = unreserve(m.reserved) } // fails only for a range that reserve did not give

func (m *memory) open(initial, limit plugs.Size) (err error) {
	m.limit = int(max(initial, limit))
	if m.mapping, err = newMapping(m.limit); err == nil {
		err = m.grow(int(initial))
	}
	if err != nil {
		return fmt.Errorf("the system has no room for an instance of up to %s: %w", limit, err)
	}
	return nil
}

func (m *memory) grow(size int) error {
	if size > m.committed {
		if err := commit(m.reserved, m.committed, size); err != nil {
			return err
		}
		m.committed = size
	}
	m.size = max(m.size, size)
	return nil
}

func (m *memory) close() {
	old, used := m.mapping, m.size
	if *m = (memory{}); old.reserved == nil {
		return
	}
	if old.committed <= largestSpare {
		clear(old.reserved[:used])
		select {
		case spares <- old:
			return
		default:
		}
	}
	old.release()
}

func (m *memory) bytes() []byte { return m.reserved[:m.size:m.size] }

// Allocate implements [experimental.MemoryAllocator].
func (m *memory) Allocate(_, _ uint64) experimental.LinearMemory { return m }

// Reallocate implements [experimental.LinearMemory].
func (m *memory) Reallocate(size uint64) []byte {
	if size > uint64(m.limit) || m.grow(int(size)) != nil {
		m.refused = true
		return nil
	}
	return m.bytes()
}

// Free leaves the work to close, because wazero does not call it when instantiation fails.
func (m *memory) Free() {}
