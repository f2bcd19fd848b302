package meter

import (
	"math/rand/v2"

	"github.com/pluglane/pluglane/runtime/internal/wasm"
)

// The opcodes, globals and types of generated programs.
const (
	i32Load, i32Store, i32Add, i32Mul, i32And, i32Xor, tableSet = 0x28, 0x36, 0x6a, 0x6c, 0x71, 0x73, 0x26

	stepsGlobal, sumGlobal, depthGlobal = 0, 1, 2
	unaryType, i32Result                = 0, -1
	functions, locals                   = 5, 3
	mostSteps                           = 20_000
	deepest                             = 3 // the way back from each call may run for a stretch with no check
)

// A generator writes valid functions of the type (i32) -> i32 that mix every form that is rewritten.
// Each statement counts a step, and no branch goes back and no call is made after mostSteps.
type generator struct {
	*rand.Rand
	code   []wasm.Instr
	labels []label
	room   int
}

type label struct{ takesValue bool }

func generate(random *rand.Rand) *wasm.Module {
	counter := wasm.Global{Type: wasm.I32, Mutable: true, Init: op(wasm.I32Const, 0)}
	module := &wasm.Module{
		Types:    []wasm.FuncType{wasm.ParseFuncType("(i32) -> i32")},
		Tables:   []wasm.Table{{Type: wasm.FuncRef, Range: wasm.Range{Min: functions}}},
		Memories: []wasm.Range{{Min: 1}},
		Globals:  []wasm.Global{counter, counter, counter},
		Exports:  []wasm.Export{{Name: "run"}, {Name: "steps", Kind: wasm.KindGlobal}, {Name: "sum", Kind: wasm.KindGlobal, Index: sumGlobal}},
		Elements: []wasm.Element{{Offset: op(wasm.I32Const, 0)}},
	}
	for i := range functions {
		g := generator{Rand: random, labels: []label{{takesValue: true}}, room: 1 + random.IntN(120)}
		for g.room > 0 {
			g.statements()
		}
		g.add(op(wasm.GlobalGet, sumGlobal), op(wasm.End, 0))
		module.Funcs = append(module.Funcs, wasm.Func{Locals: []wasm.Locals{{Count: locals - 1, Type: wasm.I32}}, Code: wasm.AppendCode(nil, g.code...)})
		module.Elements[0].Items = append(module.Elements[0].Items, op(wasm.RefFunc, int64(i)))
	}
	return module
}

func (g *generator) add(code ...wasm.Instr) { g.code = append(g.code, code...) }

func (g *generator) value() {
	g.add(op(wasm.GlobalGet, sumGlobal), op(wasm.LocalGet, g.Int64N(locals)), op(i32Xor, 0), op(wasm.GlobalGet, stepsGlobal), op(i32Add, 0))
}

func (g *generator) masked(mask int64) {
	g.value()
	g.add(op(wasm.I32Const, mask), op(i32And, 0))
}

// keep mixes the value on the stack into the sum and a local.
func (g *generator) keep() {
	g.add(op(wasm.LocalTee, g.Int64N(locals)), op(wasm.GlobalGet, sumGlobal), op(wasm.I32Const, 31), op(i32Mul, 0), op(i32Add, 0),
		op(wasm.I32Const, int64(g.Int32())), op(i32Xor, 0), op(wasm.GlobalSet, sumGlobal))
}

func (g *generator) count(global, by int64) {
	g.add(op(wasm.GlobalGet, global), op(wasm.I32Const, by), op(i32Add, 0), op(wasm.GlobalSet, global))
}

func (g *generator) whileStepsRemain(inner func()) { g.while(stepsGlobal, mostSteps, inner) }

func (g *generator) while(global, below int64, inner func()) {
	g.add(op(wasm.GlobalGet, global), op(wasm.I32Const, below), op(wasm.I32LtS, 0))
	g.block(op(wasm.If, wasm.NoResult), label{}, inner)
}

func (g *generator) block(start wasm.Instr, own label, inner func()) {
	g.add(start)
	g.labels = append(g.labels, own)
	inner()
	g.labels = g.labels[:len(g.labels)-1]
	g.add(op(wasm.End, 0))
}

func (g *generator) statements() {
	for count := 1 + g.IntN(5); count > 0 && g.room > 0; count-- {
		g.room--
		g.count(stepsGlobal, 1)
		g.statement()
	}
}

func (g *generator) statement() {
	switch g.IntN(12) {
	case 0:
		g.block(op(wasm.Block, wasm.NoResult), label{}, g.statements)
	case 1:
		g.masked(1)
		g.block(op(wasm.If, wasm.NoResult), label{}, func() {
			g.statements()
			g.add(op(wasm.Else, 0))
			g.statements()
		})
	case 2, 3:
		g.loop()
	case 4:
		g.whileStepsRemain(func() { g.branch(g.IntN(len(g.labels))) })
	case 5:
		g.whileStepsRemain(g.branchByTable)
	case 6:
		g.whileStepsRemain(func() { g.while(depthGlobal, deepest, g.call) })
	case 7:
		g.masked(0x7fff)
		g.masked(0x7fff)
		g.masked([]int64{0xff, 0x3fff, 0x81ff}[g.IntN(3)]) // short, often long, and at times out of bounds
		g.add(op([]wasm.Op{wasm.MemoryFill, wasm.MemoryCopy}[g.IntN(2)], 0))
	case 8:
		g.masked(3)
		g.add(op(wasm.RefFunc, g.Int64N(functions)), op(tableSet, 0))
	case 9:
		g.masked(0xfff)
		g.value()
		g.add(op(i32Store, 0))
	default:
		g.masked(0xfff)
		g.add(op(i32Load, 0))
		g.keep()
	}
}

func (g *generator) call() {
	g.count(depthGlobal, 1)
	if g.value(); g.IntN(2) == 0 {
		g.add(op(wasm.Call, g.Int64N(functions)))
	} else {
		g.masked(3)
		g.add(op(wasm.CallIndirect, unaryType))
	}
	g.keep()
	g.count(depthGlobal, -1)
}

func (g *generator) loop() {
	blockType := []int64{wasm.NoResult, i32Result, unaryType}[g.IntN(3)]
	if blockType == unaryType {
		g.value()
	}
	g.block(op(wasm.Loop, blockType), label{takesValue: blockType == unaryType}, func() {
		if blockType == unaryType {
			g.keep()
		}
		g.room++
		g.statements()
		g.room--
		g.whileStepsRemain(func() { g.branch(1) })
		if blockType != wasm.NoResult {
			g.value()
		}
	})
	if blockType != wasm.NoResult {
		g.keep()
	}
}

func (g *generator) target(depth int) label { return g.labels[len(g.labels)-1-depth] }

func (g *generator) branch(depth int) {
	if g.target(depth).takesValue {
		g.value()
		defer g.keep()
	}
	g.masked(15)
	g.add(op(wasm.BrIf, int64(depth)))
}

func (g *generator) branchByTable() {
	table := wasm.Instr{Op: wasm.BrTable, Value: 3}
	for len(table.Bytes) <= int(table.Value) {
		if depth := g.IntN(min(len(g.labels), 100)); !g.target(depth).takesValue {
			table.Bytes = append(table.Bytes, byte(depth))
		}
	}
	g.masked(3)
	g.add(table)
}
