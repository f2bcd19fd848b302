package main

import "github.com/pluglane/pluglane/bench/rig"

func httpRows() []rig.Row { return nil }
