package catalog

import (
	"cmp"
	"context"
	_ "embed" // for policySizesJSON
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/go-json-experiment/json"

	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/stream"
)

// ErrMissesExpiries is what is wrong with Deletes=ttl on a global table.
var ErrMissesExpiries = errors.New("the table is a global table, which marks an expiry only in the Region " +
	"that made it, so Deletes=ttl misses the others: deploy with Deletes=inferred")

// checkSource refuses settings under which the archiver would skip the table's expiries. A stack may keep what it
// has, and may roll back to it. A table that cannot be described passes. If it is gone, the mapping of its stream
// fails. If it is another account's, which has not let this role in, the maintainer looks within the hour.
func (r *Resource) checkSource(ctx context.Context, stack arn.ARN, p Properties, s *settings.Settings) error {
	if p.StreamARN == "" || p.keepsSource() {
		return nil
	}
	err := r.compareWithTable(ctx, p, s)
	switch {
	case err == nil || p.Old != nil && r.isUndoingUpdate(ctx, stack):
		return nil
	case livetable.IsGone(err) && stream.IsKinesis(p.StreamARN):
		return fmt.Errorf("the account and Region of the Kinesis stream have no table %q, so nothing would be "+
			"archived: set SourceTable to the table's exact name, capitals included", p.Table)
	case livetable.IsDeniedOrGone(err):
		r.Log.WarnContext(ctx, "the settings were not compared with the table", "error", err)
		return nil
	}
	return err
}

// keepsSource reports whether an update leaves alone all that checkSource looks at.
func (p Properties) keepsSource() bool {
	return p.Old != nil && p.Table == p.Old.Table &&
		p.Settings.Deletes == p.Old.Settings.Deletes && p.Settings.TTLAttribute == p.Old.Settings.TTLAttribute
}

func (r *Resource) compareWithTable(ctx context.Context, p Properties, s *settings.Settings) error {
	table := livetable.OfStream(p.Table, p.StreamARN).String()
	global, err := livetable.LookUpGlobal(ctx, r.Tables, table)
	if err != nil {
		return err
	}
	if global && p.Old == nil && s.Deletes == settings.DeletesTTL {
		return fmt.Errorf("%s: %w", p.Table, ErrMissesExpiries)
	}
	if s.Deletes != settings.DeletesInferred {
		return nil
	}
	attribute, on, err := livetable.LookUpTTL(ctx, r.Tables, table)
	if on && attribute != s.Text.TTLAttribute {
		return fmt.Errorf("the items of %s expire by %q, not by %q, so Deletes=inferred would miss expiries: "+
			"correct TtlAttribute", p.Table, attribute, s.Text.TTLAttribute)
	}
	return err
}

// checkWorkable refuses parameters that AWS would refuse half way through the deploy, or that give a table
// that cannot be read. A stack may keep what it has, and may roll back to it.
func (r *Resource) checkWorkable(ctx context.Context, stack arn.ARN, p Properties) error {
	err := cmp.Or(checkIcebergReadable(p), checkEnvironment(stack, p), checkPolicies(stack, p))
	if err != nil && p.Old != nil && r.isUndoingUpdate(ctx, stack) {
		return nil
	}
	return err
}

func checkIcebergReadable(p Properties) error {
	hasPair := func(p *Properties) bool { return p != nil && p.Registered && p.Settings.Iceberg == settings.On }
	if !hasPair(&p) || hasPair(p.Old) {
		return nil
	}
	return errors.New("with LakeFormation=registered, Athena may read only a table's own folder, " +
		"and the rows of the table that Iceberg=on makes lie outside it: deploy with Iceberg=off, " +
		"or keep the archive in a place that is not registered, with LakeFormation=on")
}

// maxEnvironment is Lambda's limit on a function's variables, in bytes of JSON.
const maxEnvironment = 4096

// ArchiverEnvironment returns the variables that the template gives the archiver. Those of the
// maintainer always fit, since the template limits the length of RetentionRules.
func (p Properties) ArchiverEnvironment(stack arn.ARN) map[string]string {
	variables := map[string]string{"ARCHIVE_URL": p.ArchiveURL, "STACK_NAME": nameOf(stack), "LOCAL_ARCHIVE_URL": ""}
	for _, field := range settings.Fields {
		if field.Variable != "" && field != settings.RetentionDays && field != settings.RetentionRules {
			variables[field.Variable] = *field.In(&p.Settings)
		}
	}
	if stream.IsKinesis(p.StreamARN) {
		variables["SOURCE_TABLE"] = p.Table
	}
	if p.Essential {
		variables["MONITORING"] = "essential"
	}
	return variables
}

func checkEnvironment(stack arn.ARN, p Properties) error {
	variables := p.ArchiverEnvironment(stack)
	if p.Old != nil && maps.Equal(variables, p.Old.ArchiverEnvironment(stack)) {
		return nil
	}
	encoded, err := json.Marshal(variables)
	if err != nil || len(encoded) <= maxEnvironment {
		return err
	}
	longest := slices.MaxFunc(settings.Fields, func(a, b *settings.Field) int {
		return cmp.Compare(len(variables[a.Variable]), len(variables[b.Variable]))
	})
	return fmt.Errorf("the settings come to %d bytes of the archiver's environment, and Lambda takes %d: "+
		"shorten Columns, ExcludeAttributes, Only and Skip by %d bytes in all; the longest is %s",
		len(encoded), maxEnvironment, len(encoded)-maxEnvironment, longest.Parameter)
}

// PolicySize says how many characters a managed policy has, or a role's inline policies together.
type PolicySize struct {
	Limit int `json:"limit"`
	// Weights say how many characters each of the PolicyTerms adds.
	Weights map[string]int `json:"weights"`
}

// With returns the size in a stack with these terms.
func (s PolicySize) With(terms map[string]int) (size int) {
	for term, count := range terms {
		size += count * s.Weights[term]
	}
	return size
}

// policySizesJSON holds a PolicySize for each logical id. The template cannot hand over the policies themselves,
// which name resources that wait for the catalog. So TestPolicySizesAreThoseOfTheTemplate measures them.
//
//go:embed policy_sizes.json
var policySizesJSON []byte

// PolicyTerms returns what the policies' sizes depend on: the length of each name, and 1 for each option in use.
func (p Properties) PolicyTerms(stack arn.ARN) map[string]int {
	bucket, prefix, _ := strings.Cut(strings.TrimPrefix(p.ArchiveURL, "s3://"), "/")
	terms := map[string]int{
		"fixed":         1,
		"partition":     len(stack.Partition),
		"region":        len(stack.Region),
		"stack":         len(nameOf(stack)),
		"failureBucket": min(len(nameOf(stack)+"-failurebucket-0123456789ab"), 63),
		"table":         len(p.Table),
		"bucket":        len(bucket),
		"prefix":        len(prefix),
		"database":      len(p.Names.Database),
		"tablePrefix":   len(p.Names.Prefix),
	}
	if stream.IsKinesis(p.StreamARN) {
		_, name, _ := strings.Cut(p.StreamARN, "/")
		terms["KinesisStreamArn"] = 1
		terms["kinesisStream"] = len(name)
	}
	if p.Settings.Iceberg == settings.On {
		terms["Iceberg"] = 1
	}
	if p.Essential {
		terms["Monitoring"] = 1
	}
	for _, option := range p.Options {
		terms[option] = 1
	}
	return terms
}

func checkPolicies(stack arn.ARN, p Properties) error {
	var policies map[string]PolicySize
	if err := json.Unmarshal(policySizesJSON, &policies); err != nil {
		return fmt.Errorf("read the sizes of the policies: %w", err)
	}
	terms := p.PolicyTerms(stack)
	if p.Old != nil && maps.Equal(terms, p.Old.PolicyTerms(stack)) {
		return nil
	}
	// The advice must be enough for every policy, so it is that of the one which needs the most.
	var worst error
	mostCut := 0
	for _, id := range slices.Sorted(maps.Keys(policies)) {
		policy := policies[id]
		size := policy.With(terms)
		perCharacter := max(policy.Weights["prefix"], 1)
		cut := (size - policy.Limit + perCharacter - 1) / perCharacter
		if cut <= mostCut {
			continue
		}
		mostCut = cut
		advice := fmt.Sprintf("shorten ArchivePrefix to %d characters", terms["prefix"]-cut)
		if cut > terms["prefix"] {
			advice = "choose a shorter ArchivePrefix, TablePrefix, ExistingDatabase or stack name"
		}
		if p.Old != nil && p.Old.ArchiveURL == p.ArchiveURL {
			advice = "keep ArchivePrefix, since another would leave the archive behind, " +
				"and deploy with MaxWorkers=0 or a shorter TablePrefix"
		}
		worst = fmt.Errorf("%s would have about %d characters, and IAM takes %d: %s", id, size, policy.Limit, advice)
	}
	return worst
}
