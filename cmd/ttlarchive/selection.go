package main

import (
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/query/keyfile"
	"ttlarchive/internal/query/partiql"
)

// selection is the flags that pick rows.
type selection struct {
	dayFlags
	stdin io.Reader

	partitionKeys, sortKeys      []string
	keyPrefixes, sortKeyPrefixes []string
	keys                         string
	where, anywhere              []string
	ignoreCase                   bool
	reasons, filters, mentions   []string
	forErasure                   bool

	// linesPickRows makes a line of --keys that identifies a row select that row alone.
	linesPickRows bool
	// wholeKeys lets an erasure take the other rows of such a line's key.
	wholeKeys bool
	keyFile   keyfile.File // as selector has read it
}

// addSelection adds the flags of find and restore.
func (a *app) addSelection(cmd *cobra.Command) *selection {
	s := &selection{dayFlags: addTimeFlags(cmd), stdin: a.stdin}
	s.addTermFlags()
	s.addConditionFlags()
	cmd.Flags().StringArrayVar(&s.reasons, "reason", nil,
		"the `reason` for the deletion: "+strings.Join(reasonNames(), ", ")+"; if repeated, any of them")
	completeWith(cmd, "reason", reasonNames()...)
	return s
}

// addConditionFlags adds the flags whose values a marker cannot test by hashes.
func (s *selection) addConditionFlags() {
	flags := s.cmd.Flags()
	flags.StringArrayVar(&s.filters, "filter", nil, filterHelp)
	flags.StringArrayVar(&s.mentions, "mentions", nil,
		"a `value` that the item holds only inside longer text, where --anywhere misses it")
	flags.Lookup("ignore-case").Usage = "let " + s.caseFlags() + " match in any case"
}

// addErasable adds the flags of erase.
func (a *app) addErasable(cmd *cobra.Command) *selection {
	s := &selection{dayFlags: addTimeFlags(cmd), stdin: a.stdin, forErasure: true}
	s.addTermFlags()
	cmd.Flags().BoolVar(&s.wholeKeys, "whole-keys", false,
		"erase every row of the keys in --keys, even if its lines name only some")
	return s
}

func (s *selection) addTermFlags() {
	flags := s.cmd.Flags()
	flags.StringVar(&s.keys, "keys", "",
		"a `file` of keys, or - for stdin: lines of pk (or pk, tab, sk), CSV with a header, or find --json's output")
	flags.StringArrayVar(&s.partitionKeys, "pk", nil,
		"the partition key's `value`, a binary as base64; if repeated, any of them")
	flags.StringArrayVar(&s.sortKeys, "sk", nil, "the sort key's `value`; if repeated, any of them")
	flags.StringArrayVar(&s.keyPrefixes, "pk-prefix", nil,
		"the `text` that the partition key starts with; if repeated, any of them")
	flags.StringArrayVar(&s.sortKeyPrefixes, "sk-prefix", nil,
		"the `text` that the sort key starts with; if repeated, any of them")
	flags.StringArrayVar(&s.where, "where", nil,
		"an attribute's exact value, as `path=value`; if repeated, all must hold")
	flags.StringArrayVar(&s.anywhere, "anywhere", nil,
		"a whole `value` at any depth of the item, also between # signs; if repeated, any of them")
	flags.BoolVar(&s.ignoreCase, "ignore-case", false, "let "+s.caseFlags()+" match in any case")
}

// caseFlags names the flags that --ignore-case acts on.
func (s *selection) caseFlags() string {
	if s.cmd.Flag("mentions") == nil {
		return "--anywhere"
	}
	return "--anywhere or --mentions"
}

func reasonNames() []string {
	names := make([]string, len(format.Reasons))
	for i, reason := range format.Reasons {
		names[i] = string(reason)
	}
	return names
}

// selector reads the flags. One that is given counts even if it is empty: an
// unset shell variable must not select everything.
func (s *selection) selector() (picked query.Selector, err error) {
	// The cheapest tests come first.
	for _, step := range []func(*query.Selector) error{
		s.narrow, s.pickKeys, s.pickPrefixes, s.pickReasons, s.pickValues, s.pickAnywhere, s.pickFilters,
	} {
		if err := step(&picked); err != nil {
			return picked, err
		}
	}
	return picked, nil
}

func (s *selection) pickKeys(picked *query.Selector) error {
	sortKeys := s.sortKeys
	byPK := s.cmd.Flag("pk").Changed
	byFile := s.cmd.Flag("keys").Changed
	switch {
	case s.wholeKeys && !byFile:
		return usagef("--whole-keys goes with --keys")
	case byPK && byFile:
		return usagef("give --pk or --keys, not both")
	case byPK:
		var sortKey *string
		if len(s.sortKeys) == 1 { // the flags name whole items
			sortKey = &s.sortKeys[0]
			sortKeys = nil
		}
		var keys []query.Key
		for _, value := range s.partitionKeys {
			keys = append(keys, query.Key{PK: value, SK: sortKey})
		}
		picked.Keys(keys)
	}
	if sortKeys != nil {
		picked.Where(query.Field{Of: query.OfSortKey}, sortKeys...)
	}
	return nil
}

func (s *selection) pickPrefixes(picked *query.Selector) error {
	if slices.Contains(s.keyPrefixes, "") || slices.Contains(s.sortKeyPrefixes, "") {
		return usagef("a prefix is empty, and would match every key: leave the flag out if you mean that")
	}
	if s.keyPrefixes != nil {
		picked.Prefixes(query.OfKeyPrefix, s.keyPrefixes...)
	}
	if s.sortKeyPrefixes != nil {
		picked.Prefixes(query.OfSortKeyPrefix, s.sortKeyPrefixes...)
	}
	return nil
}

func (s *selection) pickReasons(picked *query.Selector) error {
	var reasons query.Reasons
	for _, name := range s.reasons {
		if !slices.Contains(reasonNames(), name) {
			return usagef("--reason %q is none of %s", name, strings.Join(reasonNames(), ", "))
		}
		reasons = append(reasons, format.Reason(name))
	}
	if reasons != nil {
		picked.Others = append(picked.Others, reasons)
	}
	return nil
}

func (s *selection) pickValues(picked *query.Selector) error {
	for _, test := range s.where {
		text, value, found := item.Cut(test, '=')
		if !found {
			return usagef("--where takes path=value, as in --where UserID=U001, and tests only for equality")
		}
		path, err := item.ParsePath(text)
		if err != nil {
			return usagef("--where: %w", err)
		}
		picked.Where(query.Attribute(path), value)
	}
	return nil
}

func (s *selection) pickAnywhere(picked *query.Selector) error {
	switch {
	case slices.Contains(s.anywhere, "") || slices.Contains(s.mentions, ""):
		return usagef("the value of %s is empty", s.caseFlags())
	case s.ignoreCase && s.anywhere == nil && s.mentions == nil:
		return usagef("--ignore-case goes with %s: the other flags match exactly", s.caseFlags())
	}
	if s.anywhere != nil {
		picked.Anywhere(s.anywhere, s.ignoreCase)
	}
	if s.mentions != nil {
		picked.Others = append(picked.Others, query.NewMentions(s.mentions, s.ignoreCase))
	}
	return nil
}

func (s *selection) pickFilters(picked *query.Selector) error {
	return addFilters(picked, s.filters)
}

func addFilters(picked *query.Selector, filters []string) error {
	for _, text := range filters {
		condition, err := partiql.Parse(text)
		if err != nil {
			return usagef("--filter %w", err)
		}
		picked.Filter(condition)
	}
	return nil
}

// warnOfUnmetKeys warns of keys that matched no row, since one mistyped line among
// many would otherwise go unnoticed. Call it after every row has been tested.
func (a *app) warnOfUnmetKeys(picked *query.Selector) {
	for _, term := range picked.Terms {
		warnOfUnmet(a, "keys", term.Keys, picked.Met)
		if term.Field.Of == query.OfSortKey {
			warnOfUnmet(a, "values of --sk", term.Values, picked.MetSortKey)
		}
	}
}

func warnOfUnmet[T any](a *app, what string, values []T, met func(T) bool) {
	var unmet []int
	for i, value := range values {
		if !met(value) {
			unmet = append(unmet, i+1)
		}
	}
	if len(unmet) > 0 && len(unmet) < len(values) { // if none matched, the verb says so
		a.Warnf("no row has %d of the %d %s, the first being number %d in the list: "+
			"check their spelling, and the days", len(unmet), len(values), what, unmet[0])
	}
}
