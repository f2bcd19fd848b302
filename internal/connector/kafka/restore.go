package kafka

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pluglane/pluglane/internal/connector"
	"github.com/pluglane/pluglane/internal/kv"
)

// restore fences the changelog's last writer and brings the cache up to date. It returns the count of
// records that it read.
//
// It first commits a barrier. That shows that nobody else writes any longer, and is a record to read up
// to, where the log's end may be markers and aborted records that no reader is shown.
func (c *cache) restore(ctx context.Context, t *transactor) (records int, err error) {
	barrier := []kgo.Record{{Topic: c.log.name, Partition: c.partition, Key: []byte{barrierTag}, Value: []byte{}}}
	committing, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	if err := t.commit(committing, barrier, nil); err != nil {
		return 0, err
	}
	end := barrier[0].Offset
	saved, err := c.usableCheckpoint(end)
	if err != nil {
		return 0, err
	}
	if err := c.loadPieces(); err != nil {
		return 0, err
	}
	r := &restorer{cache: c, loose: map[string][]byte{}, torn: map[string]bool{}}
	if !saved.reaches(end) {
		if records, err = r.read(ctx, t.Client, saved, end); err != nil {
			return records, err
		}
	}
	for name := range r.torn {
		return records, connector.Fatal(fmt.Errorf("the topic %s has lost a part of the value of %.80q", c.log.name, name))
	}
	return records, c.apply(&r.writes, end+1, time.Now())
}

// reaches reports whether nothing lies between the checkpoint and an offset but the last commit's marker.
func (c checkpoint) reaches(offset int64) bool {
	return offset == 0 || c.Next > 0 && offset <= c.Next+1
}

// usableCheckpoint empties a cache that cannot catch up.
func (c *cache) usableCheckpoint(end int64) (checkpoint, error) {
	saved, err := c.checkpoint()
	// Compaction removes a tombstone after a time, and a cache that missed one would keep the row for ever.
	recent := time.Since(time.UnixMilli(saved.At)) < c.log.tombstoneLife/2
	if err != nil || saved.Log == c.log.id && 0 < saved.Next && saved.Next <= end && (recent || saved.reaches(end)) {
		return saved, err
	}
	if saved != (checkpoint{}) {
		err = c.erase()
	}
	return checkpoint{At: time.Now().UnixMilli()}, err
}

// A restorer turns a changelog's records back into writes.
type restorer struct {
	*cache
	writes kv.Writes
	key    []byte
	loose  map[string][]byte // pieces whose row has not come yet
	// Compaction may take a row's pieces before it takes the row. A later record then replaces that.
	torn map[string]bool
}

func (r *restorer) take(record *kgo.Record) {
	name := record.Key
	switch {
	case len(name) == 0 || name[0] == barrierTag:
		return
	case name[0] == pieceTag:
		if r.loose[string(name)] = bytes.Clone(record.Value); record.Value == nil {
			delete(r.loose, string(name))
		}
		return
	}
	var count uint32
	if len(record.Headers) == 1 && record.Headers[0].Key == piecesHeader && len(record.Headers[0].Value) == 4 {
		count = binary.BigEndian.Uint32(record.Headers[0].Value)
	}
	delete(r.torn, string(name))
	r.notePieces(&r.writes, name, count)
	r.key = append(append(r.key[:0], r.rows.Prefix...), name...)
	if record.Value == nil {
		r.writes.Delete(r.key)
		return
	}
	var parts [][]byte
	for number := range count {
		key := string(pieceKey(number, name))
		if r.loose[key] == nil {
			r.torn[string(name)] = true
			return
		}
		parts = append(parts, r.loose[key])
		delete(r.loose, key)
	}
	if count == 0 {
		r.writes.Set(r.key, record.Value)
	} else {
		r.writes.Set(r.key, append(parts, record.Value)...)
	}
}

func (r *restorer) read(ctx context.Context, client *kgo.Client, saved checkpoint, end int64) (count int, err error) {
	first, err := r.log.offsetAt(ctx, client, r.partition, logStart)
	if err != nil {
		return 0, err
	}
	whole := saved.Next // an offset that is not in the middle of a value
	err = r.log.read(ctx, client, r.partition, max(first, saved.Next), func(records []*kgo.Record) (bool, error) {
		for _, record := range records {
			if record.Offset >= end {
				return false, nil
			}
			if r.take(record); len(r.loose)+len(r.torn) == 0 {
				whole = record.Offset + 1
			}
			count++
		}
		defer r.writes.Reset()
		return true, r.apply(&r.writes, whole, time.UnixMilli(saved.At))
	})
	return count, err
}
