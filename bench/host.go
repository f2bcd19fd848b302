package main

import "github.com/pluglane/pluglane/bench/rig"

func hostRows() []rig.Row { return nil }
