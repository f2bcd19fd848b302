// Package crashtest holds the tests of what a durable run keeps: through kill -9, power loss and a failing
// disk, and through the commands state and dead. -crashes and -seed set the length and the course of the
// crash tests.
package crashtest
