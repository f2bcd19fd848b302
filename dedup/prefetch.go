package dedup

// Prefetch loads what claims of the ids will look at into the processor's cache, in loops whose waits overlap. The
// result means nothing, but must be used, or the compiler drops the reads.
func (set *Set) Prefetch(ids []ID) (sum int) {
	const usual = 32 // ids; more, or more tables, only cost an allocation
	entries, words := make([]*uint32, 0, 4*usual), make([]*byte, 0, 8*usual)
	marks := make([]*int64, 0, usual) // where the next of each table will go
	note := func(t *table, id ID) {
		if t.index != nil {
			entries = append(entries, &t.index[id.place()&uint32(len(t.index)-1)])
		} else if t.filter != nil {
			words = append(words, t.filter.WordOf(id))
		}
	}
	sum = set.touchShards(ids)
	for _, id := range ids {
		s := &set.shards[id.shard()]
		s.mu.Lock()
		if note(&s.newest, id); s.newest.count%chunkMarks > 0 {
			marks = append(marks, &s.newest.at(s.newest.count).expires)
		}
		for i := range s.older {
			note(&s.older[i], id)
		}
		s.mu.Unlock()
	}
	return sum + touch(entries) + touch(words) + touch(marks)
}

// These two read without the lock, which would make each wait in turn. What they read is never used.

//go:norace
//go:noinline
func (set *Set) touchShards(ids []ID) (sum int) {
	for _, id := range ids {
		s := &set.shards[id.shard()]
		sum += int(s.newest.count) + len(s.older)
	}
	return sum
}

//go:norace
//go:noinline
func touch[T byte | uint32 | int64](places []*T) (sum int) {
	for _, place := range places {
		sum += int(*place)
	}
	return sum
}
