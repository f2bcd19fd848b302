//go:build wasip1

// Ledger keeps each account's balance, and rejects a payment that would take it below the overdraft
// that config allows. A rejection undoes the attempt, so the balance can be changed first.
package main

import (
	"errors"
	"strconv"

	pluglane "github.com/pluglane/pluglane/hostabi/sdk/go"
)

// Handle is called for each message.
//
//go:wasmexport handle
func Handle() int32 { return pluglane.Run(post) }

func post() (pluglane.Verdict, error) {
	amount, badAmount := pluglane.Int("body.amount")
	overdraft, badConfig := pluglane.IntOr("config.overdraft", 0)
	balance, badSum := pluglane.Add("state.balance", amount)
	if err := errors.Join(badAmount, badConfig, badSum); err != nil {
		return pluglane.Reject, err
	}
	if amount < 0 && balance < -overdraft {
		return pluglane.Reject, errors.New("overdraft: the balance would be " + strconv.FormatInt(balance, 10))
	}
	pluglane.SetInt("json.balance", balance)
	return pluglane.Pass, nil
}

func main() {}
