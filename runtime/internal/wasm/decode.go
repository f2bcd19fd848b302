package wasm

import (
	"bytes"
	"errors"
	"fmt"
)

const header = "\x00asm\x01\x00\x00\x00"

// The sections, by their ids.
const (
	customSection byte = iota
	typeSection
	importSection
	funcSection
	tableSection
	memorySection
	globalSection
	exportSection
	startSection
	elementSection
	codeSection
	dataSection
	dataCountSection
	tagSection
)

var sectionOrder = []byte{
	typeSection, importSection, funcSection, tableSection, memorySection, tagSection, globalSection,
	exportSection, startSection, elementSection, dataCountSection, codeSection, dataSection,
}

// maxSignature is the most parameters, or results, of a function. Browsers have the same limit.
const maxSignature = 1000

// longestName is where a function's name is cut off, for use in errors.
const longestName = 1024

// A LimitError says that a module is larger in some way than a setting allows.
type LimitError struct {
	What    string // "it declares 5 tables"
	Limit   any
	Setting string
}

func (e *LimitError) Error() string {
	return fmt.Sprintf("%s, more than the limit of %v", e.What, e.Limit)
}

type decoder struct {
	reader
	module                *Module
	declared, maxDeclared int
	bodies                int
}

// Decode reads a module that declares at most maxDeclared things: types, functions, globals, segments,
// their items, and so on. The module points into file. With an error, it has the sections before that.
func Decode(file []byte, maxDeclared int) (*Module, error) {
	d := decoder{module: &Module{Names: map[uint32]string{}}, maxDeclared: maxDeclared}
	if !bytes.HasPrefix(file, []byte(header)) {
		return d.module, explainHeader(file)
	}
	d.data = file[len(header):]
	for allowed := sectionOrder; len(d.data) > 0; {
		id, content := d.byte(), d.sized()
		if id != customSection {
			at := bytes.IndexByte(allowed, id)
			if at < 0 {
				d.malformed("section %d is unknown, repeated or out of order", id)
			}
			allowed = allowed[at+1:]
		}
		if d.err == nil {
			d.within(content, func() { d.section(id) })
		}
	}
	if d.bodies != len(d.module.Funcs) {
		d.malformed("it has %d bodies for %d functions", d.bodies, len(d.module.Funcs))
	}
	if count := d.module.DataCount; count != nil && int(*count) != len(d.module.Data) {
		d.malformed("its count of data segments is wrong")
	}
	for _, export := range d.module.Exports {
		if export.Kind == KindFunc && d.module.Names[export.Index] == "" {
			d.module.Names[export.Index] = export.Name[:min(len(export.Name), longestName)]
		}
	}
	return d.module, d.err
}

func explainHeader(file []byte) error {
	switch text := bytes.TrimSpace(file); {
	case bytes.HasPrefix(file, []byte("\x00asm")) && len(file) >= len(header) && file[6] == 1:
		return errors.New("it is a component, not a core module; build it for wasm32-unknown-unknown or wasm32-wasip1, not wasip2")
	case bytes.HasPrefix(text, []byte("(")), bytes.HasPrefix(text, []byte(";;")):
		return errors.New("it is WebAssembly text; assemble it with wat2wasm")
	case bytes.HasPrefix(text, []byte("version https://git-lfs")):
		return errors.New("it is a Git LFS pointer; run git lfs pull")
	}
	return errors.New("it is not a WebAssembly module; name the .wasm file that the compiler wrote")
}

// within has read consume exactly content, and then goes on where the decoder was.
func (d *decoder) within(content []byte, read func()) {
	rest := d.data
	d.data = content
	if read(); len(d.data) > 0 {
		d.malformed("a section is longer than its content")
	}
	if d.err == nil {
		d.data = rest
	}
}

// vector reads a count and that many items. It drops an item that has an error.
func vector[T any](d *decoder, what string, item func() T) (items []T) {
	count := int(d.u32())
	if count > len(d.data) {
		d.malformed("it declares %d %s in %d bytes", count, what, len(d.data))
	} else if d.declared += count; d.declared > d.maxDeclared {
		d.fail(&LimitError{fmt.Sprintf("with its %d %s it has %d declarations", count, what, d.declared), d.maxDeclared, "declarations"})
	}
	for ; count > 0 && d.err == nil; count-- {
		if next := item(); d.err == nil {
			items = append(items, next)
		}
	}
	return items
}

func (d *decoder) section(id byte) {
	switch m := d.module; id {
	case customSection:
		d.custom(d.name(), d.take(uint32(len(d.data))))
	case typeSection:
		m.Types = vector(d, "types", d.funcType)
	case importSection:
		m.Imports = vector(d, "imports", d.importEntry)
	case funcSection:
		m.Funcs = vector(d, "functions", func() Func { return Func{Type: d.typeIndex()} })
	case tableSection:
		m.Tables = vector(d, "tables", d.table)
	case memorySection:
		if m.Memories = vector(d, "memories", d.sizeRange); len(m.Memories) > 1 {
			d.unsupported("several memories")
		}
	case tagSection:
		d.unsupported("exceptions")
	case globalSection:
		m.Globals = vector(d, "globals", func() Global {
			global := d.globalType()
			global.Init = d.constant()
			return global
		})
	case exportSection:
		m.Exports = vector(d, "exports", func() Export { return Export{d.name(), d.kind(), d.u32()} })
	case startSection:
		m.Start = new(d.u32())
	case elementSection:
		m.Elements = vector(d, "element segments", d.element)
	case dataCountSection:
		m.DataCount = new(d.u32())
	case codeSection:
		if d.bodies = int(d.u32()); d.bodies != len(m.Funcs) {
			d.data = nil // Decode reports it
		}
		for i := 0; i < len(m.Funcs) && len(d.data) > 0; i++ {
			d.body(&m.Funcs[i])
		}
	case dataSection:
		m.Data = vector(d, "data segments", d.dataSegment)
	}
}

// custom takes what it can from a custom section, in which a fault does not make the module wrong.
func (d *decoder) custom(name string, content []byte) {
	const functionNames = 1
	switch name {
	case "producers":
		d.module.IsGo = bytes.Contains(content, []byte("Go cmd/compile"))
	case "name":
		for r := (reader{data: content}); len(r.data) > 0; {
			id, names := r.byte(), reader{data: r.sized()}
			if id != functionNames {
				continue
			}
			for count := min(int(names.u32()), len(d.module.Imports)+len(d.module.Funcs)); count > 0 && names.err == nil; count-- {
				if index, name := names.u32(), names.sized(); len(name) > 0 {
					d.module.Names[index] = string(name[:min(len(name), longestName)])
				}
			}
			break
		}
	}
}

func (d *decoder) funcType() FuncType {
	if d.byte() != 0x60 {
		d.unsupported("garbage collection")
	}
	signature := FuncType{vector(d, "parameters", d.valueType), vector(d, "results", d.valueType)}
	if max(len(signature.Params), len(signature.Results)) > maxSignature {
		d.fail(fmt.Errorf("a function has more than %d parameters or results; pass them in memory", maxSignature))
	}
	return signature
}

func (d *decoder) typeIndex() uint32 {
	index := d.u32()
	if int64(index) >= int64(len(d.module.Types)) {
		d.malformed("there is no type %d", index)
	}
	return index
}

func (d *decoder) kind() Kind {
	kind := Kind(d.byte())
	if kind > KindGlobal {
		d.unsupported("exceptions")
	}
	return kind
}

func (d *decoder) importEntry() Import {
	entry := Import{Module: d.name(), Name: d.name(), Kind: d.kind()}
	switch entry.Kind {
	case KindFunc:
		entry.Type = d.typeIndex()
	case KindTable:
		entry.Table = d.table()
	case KindMemory:
		entry.Memory = d.sizeRange()
	case KindGlobal:
		entry.Global = d.globalType()
	}
	return entry
}

func (d *decoder) table() Table { return Table{d.refType(), d.sizeRange()} }

func (d *decoder) globalType() Global {
	valueType, mutable := d.valueType(), d.byte()
	if mutable > 1 {
		d.malformed("a global is neither constant nor variable")
	}
	return Global{Type: valueType, Mutable: mutable == 1}
}

func (d *decoder) constant() Instr {
	in := d.instr()
	switch in.Op {
	case I32Const, I64Const, F32Const, F64Const, V128Const, RefNull, RefFunc, GlobalGet:
		if Op(d.byte()) != End {
			d.unsupported("extended constant expressions")
		}
	default:
		d.malformed("an initial value is not constant")
	}
	return in
}

func (d *decoder) element() Element {
	element := Element{Mode: d.u32(), Type: FuncRef}
	if element.Mode > modePassive|modeIndexed|modeExprs {
		d.malformed("an element segment has the unknown mode %d", element.Mode)
	}
	if element.Mode&(modePassive|modeIndexed) == modeIndexed {
		element.Table = d.u32()
	}
	if element.Mode&modePassive == 0 {
		element.Offset = d.constant()
	}
	typed := element.Mode&(modePassive|modeIndexed) != 0
	if element.Mode&modeExprs != 0 {
		if typed {
			element.Type = d.refType()
		}
		element.Items = vector(d, "elements", d.constant)
		return element
	}
	if typed && d.byte() != 0 {
		d.malformed("an element segment has an unknown kind")
	}
	element.Items = vector(d, "elements", func() Instr { return Instr{Op: RefFunc, Value: int64(d.u32())} })
	return element
}

func (d *decoder) body(function *Func) {
	d.within(d.sized(), func() {
		function.Locals = vector(d, "runs of locals", func() Locals { return Locals{d.u32(), d.valueType()} })
		function.Code = d.take(uint32(len(d.data)))
	})
}

func (d *decoder) dataSegment() (data Data) {
	mode := d.u32()
	if mode > modeIndexed {
		d.malformed("a data segment has the unknown mode %d", mode)
	}
	if mode == modeIndexed && d.u32() != 0 {
		d.unsupported("several memories")
	}
	if data.Passive = mode == modePassive; !data.Passive {
		data.Offset = d.constant()
	}
	data.Bytes = d.sized()
	return data
}
