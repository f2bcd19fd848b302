package jsonscan_test

import (
	"testing"

	"github.com/pluglane/pluglane/internal/jsonscan"
)

const payment = `{"account":"1234","amount":-120,"at":"2030-01-01T12:00:00Z","currency":"EUR","email":"user1234@example.com",` +
	`"id":"5f0c1d0e-8a52-4c0b-9d57-0a8f3c6e1b24","note":"a few words about what this payment was for, and then some more","seq":123456}`

func BenchmarkCheck(b *testing.B) {
	text, index := []byte(payment), make([]jsonscan.Member, 0, 16)
	for b.Loop() {
		_, _ = jsonscan.Check(text, index)
	}
}

func BenchmarkGet(b *testing.B) {
	doc, path := docs(b, payment)[0], []byte("amount")
	for b.Loop() {
		_, _ = doc.Get(path)
	}
}

func BenchmarkSet(b *testing.B) {
	doc, path, value, buffer := docs(b, payment)[0], []byte("total"), []byte("1200"), make([]byte, 0, 512)
	for b.Loop() {
		_, _ = doc.Set(buffer, path, value)
	}
}
