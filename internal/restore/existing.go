package restore

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/format"
)

const (
	// SampleKeys is the most keys that a preview looks up. DynamoDB charges for the
	// whole item, even if it returns only the key.
	SampleKeys = 1000
	// lookUpTimeout ends the count on a table that keeps throttling.
	lookUpTimeout = 20 * time.Second
)

// keySample is a uniform sample of the selected keys. The first keys would not do: they are in key order.
type keySample struct {
	keys   []livetable.Key
	seen   int64
	random *rand.Rand
}

// newKeySample has a fixed seed, so that a preview gives the same estimate twice.
func newKeySample() *keySample { return &keySample{random: rand.New(rand.NewPCG(1, 1))} }

func (s *keySample) add(row *format.Row) {
	s.seen++
	if len(s.keys) < SampleKeys {
		s.keys = append(s.keys, livetable.KeyOf(row))
	} else if i := s.random.Int64N(s.seen); i < SampleKeys {
		s.keys[i] = livetable.KeyOf(row)
	}
}

// countExisting fills in how many of the plan's items the table has. Its error quotes no key.
func (t *table) countExisting(ctx context.Context, p *Plan) error {
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	var found int64
	for batch := range slices.Chunk(p.sample.keys, livetable.BatchKeys) {
		held, err := t.Holds(ctx, batch)
		if errors.Is(err, livetable.ErrLookUpDenied) {
			err = fmt.Errorf("%w, which the restore itself does not", err)
		}
		if err != nil {
			return fmt.Errorf("the preview cannot say how many items are in the table already: %w", err)
		}
		found += int64(len(held))
	}
	if sampled := int64(len(p.sample.keys)); sampled < p.Items {
		found = (found*p.Items + sampled/2) / sampled
		p.InTableEstimated = true
	}
	p.InTable = &found
	return nil
}
