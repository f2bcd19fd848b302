// Package kafka connects routes to Kafka.
package kafka

import "github.com/pluglane/pluglane/internal/connector"

// Kind is the type "kafka".
var Kind = connector.Kind{Name: "kafka"}
