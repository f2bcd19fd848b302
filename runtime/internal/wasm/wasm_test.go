package wasm

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"testing"
)

func TestSignedNumbers(t *testing.T) {
	for bits, values := range map[int][]int64{32: {0, -1, 63, 64, -64, -65, math.MaxInt32, math.MinInt32}, 64: {math.MaxInt64, math.MinInt64}} {
		for _, value := range values {
			r := reader{data: appendSigned(nil, value)}
			if got := r.signed(bits); got != value || r.err != nil || len(r.data) > 0 {
				t.Errorf("%d came back as %d, %v", value, got, r.err)
			}
		}
	}
	for _, tooLarge := range [][]byte{appendSigned(nil, math.MaxInt32+1), appendSigned(nil, math.MinInt32-1), []byte("\x80\x80\x80\x80\x80\x00")} {
		r := reader{data: tooLarge}
		if got := r.signed(32); r.err == nil {
			t.Errorf("%x was read as %d", tooLarge, got)
		}
	}
}

// wazero reads one byte after the SIMD prefix. Given a padded v128.const, it would take the constant's
// bytes for code, which could be a loop that the meter never saw.
func TestPaddedOpcodeIsWrittenShort(t *testing.T) {
	constant := bytes.Repeat([]byte{byte(Loop)}, 16)
	code, err := DecodeCode(nil, append([]byte{0xfd, 0x8c, 0x00}, constant...))
	if got := AppendCode(nil, code...); err != nil || !bytes.Equal(got, append([]byte{0xfd, 0x0c}, constant...)) {
		t.Errorf("got %x, %v", got, err)
	}
}

func FuzzDecode(f *testing.F) {
	seeds, _ := filepath.Glob("../../testdata/*.wasm")
	for _, path := range seeds {
		file, err := os.ReadFile(path)
		if _, decodeErr := Decode(file, 1e4); err != nil || decodeErr != nil {
			f.Fatal(path, err, decodeErr)
		}
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		module, err := Decode(file, 1e4)
		if module.FuncTypes(); err != nil { // what was decoded before an error is used too
			return
		}
		encoded := module.Encode()
		if again, err := Decode(encoded, 1e4); err != nil || !bytes.Equal(again.Encode(), encoded) {
			t.Fatalf("it changes on a second pass: %v", err)
		}
	})
}
