package engine

import (
	"slices"
	"sync"

	"github.com/pluglane/pluglane/exchange"
	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/internal/kv"
	"github.com/pluglane/pluglane/plugs"
)

// A parcel is some of one lane's output for one sink, packed as the store keeps it.
type parcel struct {
	to    *destination // as it was in the attempt; nil for a parcel from the store
	data  []byte
	count int
	first uint64 // the position of its first message in the sink's sequence
}

// parcelSize is where a parcel stops taking messages, so that its memory is worth reusing.
const parcelSize = 128 << 10

var parcels = sync.Pool{New: func() any { return new(parcel) }}

func newParcel(to *destination) *parcel {
	p := parcels.Get().(*parcel)
	*p = parcel{to: to, data: p.data[:0]}
	return p
}

// parcelOfOne takes no more memory than the output needs.
func parcelOfOne(position uint64, output *connector.Output) *parcel {
	p := &parcel{first: position, data: make([]byte, 0, packedSize(output.Key, &output.Message))}
	p.add(output.Key, &output.Message)
	return p
}

// packedSize is about what an output takes in a parcel.
func packedSize(key []byte, message *plugs.Message) int { return len(key) + message.Size() + 32 }

func (p *parcel) full() bool { return len(p.data) >= parcelSize }

func (p *parcel) load() exchange.Load { return exchange.Load{Count: p.count, Bytes: len(p.data)} }

func (p *parcel) add(key []byte, message *plugs.Message) (size int) {
	before := len(p.data)
	// Growing fourfold reaches the full size with a fraction of the garbage that append leaves.
	if needed := before + packedSize(key, message); needed > cap(p.data) {
		p.data = append(make([]byte, 0, max(needed, min(4*needed, parcelSize+parcelSize/8))), p.data...)
	}
	p.data = message.AppendRecord(kv.AppendSized(p.data, key))
	p.count++
	return len(p.data) - before
}

// unpack appends the parcel's messages, which point into it and into arena.
func (p *parcel) unpack(outputs []connector.Output, arena *plugs.Arena) (_ []connector.Output, err error) {
	outputs = slices.Grow(outputs, p.count)
	for data := p.data; len(data) > 0 && err == nil; {
		outputs = append(outputs, connector.Output{})
		output := &outputs[len(outputs)-1]
		output.Message.UseArena(arena)
		output.Key, data = kv.CutSized(data)
		data, err = output.Message.ReadRecord(data)
	}
	return outputs, err
}

// discard ends the parcel's charge. It must not be used afterwards.
func (p *parcel) discard(r *route) {
	r.undelivered.Release(p.load())
	if cap(p.data) <= 4*parcelSize {
		parcels.Put(p)
	}
}
