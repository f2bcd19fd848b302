package main

import "github.com/pluglane/pluglane/bench/rig"

func kafkaRows() []rig.Row { return nil }
