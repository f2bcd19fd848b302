package store

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/pluglane/pluglane/kv"
)

// Large writes are reordered, and reads reuse iterators.
func TestStoreIsAMap(t *testing.T) {
	s, model, random := must(OpenMemory()), map[string]string{}, rand.New(rand.NewPCG(1, 2))
	defer func() { check(t, s.Close()) }()
	// Some keys differ only beyond the bytes that are sorted, and some lack the prefix of the rest.
	key := func() string {
		forms := [...]string{"row %d", "row %d", "row %d", "row %d", "row 7 and a long way on %d", "other %d"}
		return fmt.Sprintf(forms[random.IntN(len(forms))], random.IntN(300))
	}
	for round := range 40 {
		var writes kv.Writes
		for i := range random.IntN(2000) {
			switch name, value := key(), fmt.Sprint(round, "-", i); random.IntN(4) {
			case 0:
				writes.Delete([]byte(name))
				delete(model, name)
			case 1:
				writes.SetBorrowed([]byte(name), []byte(value))
				model[name] = value
			default:
				writes.Set([]byte(name), []byte(value))
				model[name] = value
			}
			if round%4 == 0 && i == 300 {
				writes.DeleteRange([]byte("row 1"), []byte("row 5"))
				maps.DeleteFunc(model, func(name, _ string) bool { return name >= "row 1" && name < "row 5" })
			}
		}
		check(t, s.Apply(&writes, false))
		for range 500 {
			name := key()
			want, has := model[name]
			if got, found, err := s.Get([]byte(name)); string(got) != want || found != has || err != nil {
				t.Fatalf("round %d: %s is %q, %v, %v; want %q", round, name, got, found, err, want)
			}
		}
	}
}

func TestGetSeesEveryWriteThatHasEnded(t *testing.T) {
	s := must(OpenMemory())
	var written atomic.Int64
	var readers sync.WaitGroup
	const writes = 300
	for range 3 {
		readers.Go(func() {
			for least := int64(0); least < writes; least = written.Load() {
				value, _, err := s.Get([]byte("n"))
				if got, _ := strconv.ParseInt(string(value), 10, 64); got < least || err != nil {
					t.Errorf("read %d after %d was written: %v", got, least, err)
					return
				}
			}
		})
	}
	var err error
	for n := int64(1); n <= writes; n++ {
		err = errors.Join(err, set(s, "n", fmt.Sprint(n)))
		written.Store(n)
	}
	readers.Wait()
	check(t, errors.Join(err, s.Close()))
}
