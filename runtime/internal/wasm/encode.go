package wasm

// Encode returns the module's binary form.
func (m *Module) Encode() []byte {
	file := []byte(header)
	file = appendSection(file, typeSection, m.Types, func(dst []byte, t FuncType) []byte {
		return appendSized(appendSized(append(dst, 0x60), t.Params), t.Results)
	})
	file = appendSection(file, importSection, m.Imports, appendImport)
	file = appendSection(file, funcSection, m.Funcs, func(dst []byte, f Func) []byte { return appendU32(dst, f.Type) })
	file = appendSection(file, tableSection, m.Tables, appendTable)
	file = appendSection(file, memorySection, m.Memories, appendRange)
	file = appendSection(file, globalSection, m.Globals, func(dst []byte, g Global) []byte {
		return appendConstant(append(dst, g.Type, flag(g.Mutable)), g.Init)
	})
	file = appendSection(file, exportSection, m.Exports, func(dst []byte, e Export) []byte {
		return appendU32(append(appendSized(dst, e.Name), byte(e.Kind)), e.Index)
	})
	file = appendNumberSection(file, startSection, m.Start)
	file = appendSection(file, elementSection, m.Elements, appendElement)
	file = appendNumberSection(file, dataCountSection, m.DataCount)
	file = appendSection(file, codeSection, m.Funcs, appendBody)
	return appendSection(file, dataSection, m.Data, func(dst []byte, d Data) []byte {
		if dst = append(dst, flag(d.Passive)); !d.Passive {
			dst = appendConstant(dst, d.Offset)
		}
		return appendSized(dst, d.Bytes)
	})
}

func appendSection[T any](dst []byte, id byte, items []T, appendItem func([]byte, T) []byte) []byte {
	if len(items) == 0 {
		return dst
	}
	return appendSized(append(dst, id), appendVector(nil, items, appendItem))
}

func appendNumberSection(dst []byte, id byte, number *uint32) []byte {
	if number == nil {
		return dst
	}
	return appendSized(append(dst, id), appendU32(nil, *number))
}

func appendVector[T any](dst []byte, items []T, appendItem func([]byte, T) []byte) []byte {
	dst = appendU32(dst, uint32(len(items)))
	for _, item := range items {
		dst = appendItem(dst, item)
	}
	return dst
}

func appendSized[T string | []byte](dst []byte, data T) []byte {
	return append(appendU32(dst, uint32(len(data))), data...)
}

func flag(set bool) byte {
	if set {
		return 1
	}
	return 0
}

func appendImport(dst []byte, entry Import) []byte {
	dst = append(appendSized(appendSized(dst, entry.Module), entry.Name), byte(entry.Kind))
	switch entry.Kind {
	case KindFunc:
		return appendU32(dst, entry.Type)
	case KindTable:
		return appendTable(dst, entry.Table)
	case KindMemory:
		return appendRange(dst, entry.Memory)
	}
	return append(dst, entry.Global.Type, flag(entry.Global.Mutable))
}

func appendTable(dst []byte, table Table) []byte {
	return appendRange(append(dst, table.Type), table.Range)
}

func appendRange(dst []byte, size Range) []byte {
	if dst = appendU32(append(dst, flag(size.HasMax)), size.Min); size.HasMax {
		return appendU32(dst, size.Max)
	}
	return dst
}

func appendConstant(dst []byte, in Instr) []byte { return AppendCode(dst, in, Instr{Op: End}) }

func appendElement(dst []byte, element Element) []byte {
	dst = appendU32(dst, element.Mode)
	if element.Mode&(modePassive|modeIndexed) == modeIndexed {
		dst = appendU32(dst, element.Table)
	}
	if element.Mode&modePassive == 0 {
		dst = appendConstant(dst, element.Offset)
	}
	kind, appendItem := element.Type, appendConstant
	if element.Mode&modeExprs == 0 {
		kind, appendItem = 0, func(dst []byte, in Instr) []byte { return appendU32(dst, uint32(in.Value)) }
	}
	if element.Mode&(modePassive|modeIndexed) != 0 {
		dst = append(dst, kind)
	}
	return appendVector(dst, element.Items, appendItem)
}

func appendBody(dst []byte, function Func) []byte {
	locals := appendVector(nil, function.Locals, func(dst []byte, run Locals) []byte {
		return append(appendU32(dst, run.Count), run.Type)
	})
	return append(append(appendU32(dst, uint32(len(locals)+len(function.Code))), locals...), function.Code...)
}
