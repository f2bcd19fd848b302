// Package amqp connects routes to AMQP.
package amqp

import "github.com/pluglane/pluglane/internal/connector"

// Kind is the type "amqp".
var Kind = connector.Kind{Name: "amqp"}
