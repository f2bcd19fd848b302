package main

import "github.com/pluglane/pluglane/bench/rig"

func builtinRows() []rig.Row { return nil }
