package exchange_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pluglane/pluglane/exchange"
)

// Each lane keeps the balances of its own accounts, with no lock.
func Example() {
	ctx := context.Background()
	ledger := exchange.New(8, func(int) exchange.Task[int, int] {
		balances := map[string]int{}
		return func(job exchange.Job[int]) (int, error) {
			if balances[job.Key]+job.Args < 0 {
				return 0, errors.New("overdraft")
			}
			balances[job.Key] += job.Args
			return balances[job.Key], nil
		}
	}, exchange.Options[int]{})
	defer ledger.Close(ctx)

	if err := ledger.Enqueue(ctx, "deposit-1", "account-7", 100); err != nil {
		fmt.Println(err)
	}
	fmt.Println(ledger.Do(ctx, "account-7", -30))
	fmt.Println(ledger.Do(ctx, "account-7", -500))
	fmt.Println(ledger.Wait(ctx, "deposit-1"))
	// Output:
	// 70 <nil>
	// 0 overdraft
	// 100 <nil>
}

func ExampleRetryAfter() {
	ctx := context.Background()
	flaky := exchange.New(1, func(int) exchange.Task[string, string] {
		return func(job exchange.Job[string]) (string, error) {
			if job.Attempt < 3 {
				return "", exchange.RetryAfter(time.Millisecond)
			}
			return fmt.Sprintf("%s on attempt %d", job.Args, job.Attempt), nil
		}
	}, exchange.Options[string]{})
	defer flaky.Close(ctx)

	fmt.Println(flaky.Do(ctx, "key", "sent"))
	// Output: sent on attempt 3 <nil>
}
