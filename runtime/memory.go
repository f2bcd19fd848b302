package runtime

import (
	"fmt"

	"github.com/tetratelabs/wazero/experimental"

	"github.com/pluglane/pluglane/plugs"
)

// A memory is a guest's linear memory, outside the Go heap. It is what enforces the memory limit.
type memory struct {
	reserved []byte
	size     int
	limit    int
	refused  bool // the guest asked for more than it could have
}

func (m *memory) open(initial, limit plugs.Size) (err error) {
	m.limit = int(max(initial, limit))
	if m.reserved, err = reserve(m.limit); err == nil {
		err = m.grow(int(initial))
	}
	if err != nil {
		return fmt.Errorf("the system has no room for an instance of up to %s: %w", limit, err)
	}
	return nil
}

func (m *memory) grow(size int) error {
	if size > m.size {
		if err := commit(m.reserved, m.size, size); err != nil {
			return err
		}
		m.size = size
	}
	return nil
}

func (m *memory) close() {
	if m.reserved != nil {
		_ = unreserve(m.reserved) // fails only for a range that reserve did not give
	}
	*m = memory{}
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
