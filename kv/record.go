package kv

import (
	"encoding/binary"
	"errors"
)

// ErrBadRecord reports stored bytes that are not what was written.
var ErrBadRecord = errors.New("a stored record is damaged")

// AppendSized appends data after its length.
func AppendSized(dst, data []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(data))), data...)
}

// CutSized splits off what AppendSized wrote. Both results are nil if data is too short for it.
func CutSized(data []byte) (sized, rest []byte) {
	var length uint64
	var start int
	switch { // which spares most lengths the general loop
	case len(data) > 0 && data[0] < 0x80:
		length, start = uint64(data[0]), 1
	case len(data) > 1 && data[1] < 0x80:
		length, start = uint64(data[0]&0x7f)|uint64(data[1])<<7, 2
	default:
		length, start = binary.Uvarint(data)
	}
	if start <= 0 || length > uint64(len(data)-start) {
		return nil, nil
	}
	end := start + int(length)
	return data[start:end:end], data[end:]
}
