// Package wasm decodes and encodes the binary format of WebAssembly 2.0.
//
// Decoding allocates in proportion to the file, whatever it declares. Encoding writes every number in
// its shortest form, so that the compiler, which sees only what is encoded here, cannot read a module
// differently from the way it was vetted. Type checking is left to the compiler.
package wasm

import (
	"strconv"
	"strings"
)

// A Module is a decoded module. Custom sections are not encoded again.
type Module struct {
	Types     []FuncType
	Imports   []Import
	Funcs     []Func // those defined here, which come after the imported ones
	Tables    []Table
	Memories  []Range
	Globals   []Global
	Exports   []Export
	Start     *uint32
	Elements  []Element
	DataCount *uint32
	Data      []Data

	Names map[uint32]string // of functions, for those that have one
	IsGo  bool              // built by the standard Go compiler
}

// A ValueType is the type of a value, by its byte in the format.
type ValueType = byte

// The value types.
const (
	I32       ValueType = 0x7f
	I64       ValueType = 0x7e
	F32       ValueType = 0x7d
	F64       ValueType = 0x7c
	V128      ValueType = 0x7b
	FuncRef   ValueType = 0x70
	ExternRef ValueType = 0x6f
)

var valueTypeNames = map[ValueType]string{
	I32: "i32", I64: "i64", F32: "f32", F64: "f64", V128: "v128", FuncRef: "funcref", ExternRef: "externref",
}

// A FuncType is a function's signature.
type FuncType struct{ Params, Results []ValueType }

// String gives the form "(i32, i32) -> i64", or "(i32)" if there are no results.
func (t FuncType) String() string {
	list := func(types []ValueType) string {
		names := make([]string, len(types))
		for i, valueType := range types {
			names[i] = valueTypeNames[valueType]
		}
		return strings.Join(names, ", ")
	}
	if len(t.Results) == 0 {
		return "(" + list(t.Params) + ")"
	}
	return "(" + list(t.Params) + ") -> " + list(t.Results)
}

// ParseFuncType is the reverse of String, for signatures that are written in the program.
func ParseFuncType(text string) FuncType {
	list := func(text string) (types []ValueType) {
		for name := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune("(), ", r) }) {
			for valueType, known := range valueTypeNames {
				if name == known {
					types = append(types, valueType)
				}
			}
		}
		return types
	}
	params, results, _ := strings.Cut(text, "->")
	return FuncType{list(params), list(results)}
}

// A Kind is a sort of thing that can be imported or exported.
type Kind byte

// The kinds.
const (
	KindFunc Kind = iota
	KindTable
	KindMemory
	KindGlobal
)

func (k Kind) String() string { return [...]string{"function", "table", "memory", "global"}[k] }

// An Import uses the one of its last four fields that goes with its Kind.
type Import struct {
	Module, Name string
	Kind         Kind
	Type         uint32
	Table        Table
	Memory       Range
	Global       Global
}

// An Export gives a name to an index.
type Export struct {
	Name  string
	Kind  Kind
	Index uint32
}

// A Func is a function that the module defines.
type Func struct {
	Type   uint32
	Locals []Locals
	Code   []byte // see [DecodeCode]
}

// Locals are a run of local variables of one type.
type Locals struct {
	Count uint32
	Type  ValueType
}

// A Range is the first and the greatest size of a table, or of a memory in pages.
type Range struct {
	Min, Max uint32
	HasMax   bool
}

// PageSize is the unit of a memory's size.
const PageSize = 64 << 10

// A Table holds references.
type Table struct {
	Type ValueType
	Range
}

// A Global is a global variable.
type Global struct {
	Type    ValueType
	Mutable bool
	Init    Instr
}

// An Element is a segment of references. Its Mode is the format's, of which these bits tell what
// else it has.
type Element struct {
	Mode   uint32
	Table  uint32
	Offset Instr
	Type   ValueType
	Items  []Instr
}

const (
	modePassive = 1 << iota // or declarative; it has no offset
	modeIndexed             // if active, it names its table or memory
	modeExprs               // its items are expressions rather than function indices
)

// A Data is a segment of bytes.
type Data struct {
	Passive bool
	Offset  Instr
	Bytes   []byte
}

// Imported counts the imports of a kind.
func (m *Module) Imported(kind Kind) (count uint32) {
	for i := range m.Imports {
		if m.Imports[i].Kind == kind {
			count++
		}
	}
	return count
}

// FuncTypes returns the signature of each function, by its index.
func (m *Module) FuncTypes() []FuncType {
	types := make([]FuncType, 0, len(m.Imports)+len(m.Funcs))
	for i := range m.Imports {
		if m.Imports[i].Kind == KindFunc {
			types = append(types, m.Types[m.Imports[i].Type])
		}
	}
	for i := range m.Funcs {
		types = append(types, m.Types[m.Funcs[i].Type])
	}
	return types
}

// FuncName returns the name that a function has in the module's debug names or else among its exports.
func (m *Module) FuncName(index uint32) string {
	if name := m.Names[index]; name != "" {
		return name
	}
	return "func[" + strconv.FormatUint(uint64(index), 10) + "]"
}
