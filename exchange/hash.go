package exchange

import "github.com/cespare/xxhash/v2"

// Hash is the hash by which a key is given its lane: xxhash64 with no seed, the same in every run.
func Hash(key []byte) uint64 { return xxhash.Sum64(key) }

// LaneOf maps a hash to one of the lanes by Lamping and Veach's jump consistent hash. Adding a lane
// moves only the keys that the new lane takes.
func LaneOf(hash uint64, lanes int) int {
	lane := 0
	for next := int64(0); next < int64(lanes); {
		lane = int(next)
		hash = hash*2862933555777941757 + 1
		next = int64(float64(lane+1) * (float64(1<<31) / float64(hash>>33+1)))
	}
	return lane
}
