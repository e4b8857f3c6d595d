package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// kindRule is one of the RetentionRules: on Kind, or else on a prefix of SK.
type kindRule struct {
	kind, prefix string
	days         int
}

type kindRules []kindRule

func (rules kindRules) String() string {
	var texts []string
	for _, r := range rules {
		condition := "Kind=" + r.kind
		if r.kind == "" {
			condition = "SK=" + r.prefix + "*"
		}
		texts = append(texts, fmt.Sprintf("%s:%d", condition, r.days))
	}
	return strings.Join(texts, ",")
}

func (rules kindRules) daysOf(l *life, otherwise int) int {
	var matched []int
	for _, r := range rules {
		if r.kind == l.kind || r.kind == "" && strings.HasPrefix(l.sk, r.prefix) {
			matched = append(matched, r.days)
		}
	}
	switch {
	case matched == nil:
		return otherwise
	case slices.Contains(matched, 0):
		return 0
	}
	return slices.Max(matched)
}

func retainKinds(rules kindRules) step {
	return change("RetentionRules='"+rules.String()+"'", func(c *choices) { c.rules = rules })
}

func (d dice) kindRules() (rules kindRules) {
	for range 1 + d.IntN(3) {
		r := kindRule{kind: oneOf(d, "lock", "order", "cart"), days: oneOf(d, 0, 1, 1, 2, 3)}
		if d.oneIn(4) {
			r.kind, r.prefix = "", oneOf(d, "x", "y")
		}
		rules = append(rules, r)
	}
	return rules
}

// withRetentionRules spreads rules, the runs that apply them, and mostly their correction over some histories.
func withRetentionRules(seed uint64, steps []step) []step {
	if seed%5 != 0 {
		return steps
	}
	d := dice{rand.New(rand.NewPCG(seed, 26))}
	added := []step{retainKinds(d.kindRules()), retain(oneOf(d, 0, 0, 1, 2)), runMaintainer}
	for range d.IntN(3) {
		var rules kindRules
		if d.oneIn(2) {
			rules = d.kindRules()
		}
		added = append(added, retainKinds(rules), repair(false), runMaintainer)
	}
	at := 1
	for _, next := range added {
		at = min(at+d.IntN(3), len(steps))
		steps = slices.Insert(steps, at, next)
		at++
	}
	return steps
}
