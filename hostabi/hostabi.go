// Package hostabi is the contract between the host and its guests: the kinds of module that it runs,
// how each is called, and the functions that each may import. It knows no WebAssembly engine; the
// runtime gives it a [Guest].
package hostabi

import (
	"context"
	"time"

	"github.com/pluglane/pluglane/hostabi/fetch"
	"github.com/pluglane/pluglane/plugs"
)

// A Guest is one instance of a module.
type Guest interface {
	// Memory returns all of the guest's memory. The slice is valid until guest code next runs.
	Memory() []byte
	// Arena returns the memory that an Extism plugin has beside its own, grown to size if the memory
	// limit allows. It never moves.
	Arena(size int) []byte
	// Function returns the exported function, or nil if there is none of that name and signature.
	Function(name, signature string) Function
}

// A Function is guest code. It takes its arguments from stack and leaves its results there. It returns
// a [*Trap] if the code does not return, which includes a panic with an error in a host function.
type Function func(stack []uint64) error

// A HostFunc is a function that guests import.
type HostFunc struct {
	Signature string // as in "(i32, i32) -> i64"
	// Call has the arguments in stack and leaves the result there. The upper half of an i32 is undefined.
	Call func(s *Session, stack []uint64)
}

// Imports are the functions of one import module, by name.
type Imports map[string]HostFunc

// A Kind is a calling convention.
type Kind struct {
	Name    string
	Imports map[string]Imports // by module; every kind may also import [WASI]
	// Entry is the export that is called unless another is chosen, and Signatures are those it may have.
	Entry      string
	Signatures []string

	start func(*Session) error
	run   func(*Session) (plugs.Verdict, error)
}

// Kinds are the conventions that a module shows by its imports. One with none of their imports is a
// [Command], or else [Native].
var Kinds = []*Kind{Native, Extism, Bento}

// CommandEntry is the entry point of a program. It runs once, so each message gets a new instance.
const CommandEntry = "_start"

// Settings are what all the sessions of a module share.
type Settings struct {
	Table                 string // where the module is set up, for errors: "module.NAME"
	Kind                  *Kind
	Entry, EntrySignature string
	Config                Config
	Timeout               time.Duration
	Memory                plugs.Size
	LogSize               plugs.Size
	Fetches               int
	FetchSize             plugs.Size
	Client                *fetch.Client
	// Context ends every call when it is done.
	Context context.Context
}
