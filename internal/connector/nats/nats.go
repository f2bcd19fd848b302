// Package nats connects routes to NATS.
package nats

import "github.com/pluglane/pluglane/internal/connector"

// Kind is the type "nats".
var Kind = connector.Kind{Name: "nats"}
