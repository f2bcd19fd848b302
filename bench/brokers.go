package main

import "github.com/pluglane/pluglane/bench/rig"

func brokerRows() []rig.Row { return nil }
