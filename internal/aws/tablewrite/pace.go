package tablewrite

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
)

const (
	// carefulShare is the part of a table's capacity that is used if no rate is named.
	carefulShare = 0.25
	// A yielding pace halves at most once in each period, and doubles in each recovery without throttling.
	period   = time.Second
	recovery = 10 * time.Second
	// slowest is the rate below which throttling does not push a pace. Each request still pauses by itself.
	slowest = 25
	// burst is how much unused time a pace may make up for.
	burst = 100 * time.Millisecond
)

// Pace hands out capacity units at a rate.
type Pace struct {
	most   float64 // units a second
	yields bool

	mu   sync.Mutex
	paid time.Time // when the units handed out so far are paid for
	// lowered is the rate that the last throttling led to, at loweredAt.
	lowered   float64
	loweredAt time.Time
	// used counts the units handed out since usedSince, which is a few periods ago at most.
	used      float64
	usedSince time.Time
}

// Steady returns a pace of so many units a second. 0 is no limit.
func Steady(rate int) *Pace {
	if rate == 0 {
		return &Pace{most: math.Inf(1)}
	}
	return &Pace{most: float64(rate)}
}

// Yielding is like Steady, but gives way to the table's other users when the table throttles.
func Yielding(rate int) *Pace {
	p := Steady(rate)
	p.yields = true
	return p
}

// CarefulRates returns the read and write units a second that leave most of a table's capacity to its application.
// An index that throttles holds up the table's writes, so the smallest counts. 0 means that the table has no limit.
func CarefulRates(table *types.TableDescription) (read, write int) {
	reads, writes := capacity(table.ProvisionedThroughput, table.OnDemandThroughput)
	for _, index := range table.GlobalSecondaryIndexes {
		_, own := capacity(index.ProvisionedThroughput, index.OnDemandThroughput)
		if own > 0 && (writes <= 0 || own < writes) {
			writes = own
		}
	}
	return share(reads), share(writes)
}

func capacity(provisioned *types.ProvisionedThroughputDescription, most *types.OnDemandThroughput) (read, write int64) {
	switch {
	case provisioned != nil && aws.ToInt64(provisioned.WriteCapacityUnits) > 0:
		return aws.ToInt64(provisioned.ReadCapacityUnits), aws.ToInt64(provisioned.WriteCapacityUnits)
	case most != nil:
		return aws.ToInt64(most.MaxReadRequestUnits), aws.ToInt64(most.MaxWriteRequestUnits)
	}
	return 0, 0
}

func share(units int64) int {
	if units <= 0 { // DynamoDB writes -1 for a limit that was removed
		return 0
	}
	return max(int(float64(units)*carefulShare), 1)
}

// Wait returns when the units may be used.
func (p *Pace) Wait(ctx context.Context, units int) error {
	if delay := p.reserve(float64(units)); delay > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(delay):
		}
	}
	return ctx.Err()
}

func (p *Pace) reserve(units float64) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if now.Sub(p.usedSince) > 2*period {
		p.used = 0
		p.usedSince = now
	}
	p.used += units
	if earliest := now.Add(-burst); p.paid.Before(earliest) {
		p.paid = earliest
	}
	p.paid = p.paid.Add(time.Duration(units / p.rate(now) * float64(time.Second)))
	return p.paid.Sub(now)
}

func (p *Pace) rate(now time.Time) float64 {
	if p.lowered == 0 {
		return p.most
	}
	return min(p.most, p.lowered*math.Exp2(float64(now.Sub(p.loweredAt))/float64(recovery)))
}

// Throttled halves the rate that a yielding pace was reaching.
func (p *Pace) Throttled() {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if !p.yields || now.Sub(p.loweredAt) < period {
		return
	}
	reached := p.used / max(now.Sub(p.usedSince), time.Millisecond).Seconds()
	p.lowered = max(min(reached, p.rate(now))/2, slowest)
	p.loweredAt = now
}
