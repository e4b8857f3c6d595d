package catalog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/aws/backoff"
	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/format"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
)

// Resource is the stack's custom resource. It keeps archive.json, the Glue
// table and the view in step with the template's parameters.
type Resource struct {
	S3     *s3.Client
	Glue   Glue
	Stacks StackDescriber
	Tables livetable.Describer
	// Log is told what a request that succeeds has left undone.
	Log *slog.Logger
	// GrantDelay is how long a new IAM policy may take to come into force.
	GrantDelay time.Duration
	// Pause is the time between attempts while access is denied.
	Pause time.Duration
}

// Properties are those of the Custom::Catalog resource.
type Properties struct {
	ArchiveURL string
	Names      Names
	Table      string
	Settings   settings.Text
	OwnBucket  bool // the stack created the bucket
	// SharedDatabase means that the database was given as ExistingDatabase.
	SharedDatabase bool
	// BucketAccount owns the bucket, if the stack's account does not.
	BucketAccount string
	// StreamARN is that of the table's stream, or of the Kinesis stream.
	StreamARN string
	// Registered means LakeFormation=registered.
	Registered bool
	// Essential means Monitoring=essential.
	Essential bool
	// BucketKey is KmsKeyArn. An earlier template only names it in Options.
	BucketKey string
	// Options name the parameters that add statements to a policy, and are in use.
	Options []string
	// ReadsFormat is the newest format that the template's functions read, or 0 if that is before 3.
	ReadsFormat int
	// Old is what an Update replaces. In a rollback it is what failed, and may never have been applied.
	Old *Properties
}

// PropertiesOf reads those of a request. It ignores the ones that only make CloudFormation wait or update.
func PropertiesOf(given map[string]any) Properties {
	text := func(name string) string {
		if value := given[name]; value != nil {
			return fmt.Sprint(value)
		}
		return ""
	}
	p := Properties{
		ArchiveURL:     text("ArchiveUrl"),
		Names:          Names{Database: text("Database"), Prefix: text("TablePrefix")},
		Table:          text("TableName"),
		OwnBucket:      text("OwnBucket") == "true",
		SharedDatabase: text("SharedDatabase") == "true",
		BucketAccount:  text("BucketAccount"),
		StreamARN:      text("StreamArn"),
		Registered:     text("LocationGrant") != "",
		Essential:      text("Monitoring") == "essential",
		BucketKey:      text("BucketKey"),
		Options:        strings.Fields(text("Options")),
	}
	p.ReadsFormat, _ = strconv.Atoi(text("ReadsFormat")) // an earlier template has none
	for _, field := range settings.Fields {
		*field.In(&p.Settings) = text(field.Parameter)
	}
	return p
}

func (p Properties) claim(stack arn.ARN) Claim {
	c := Claim{Names: p.Names, Stack: stack, ArchiveURL: p.ArchiveURL, Shared: p.SharedDatabase}
	c.WithIceberg = p.Settings.Iceberg == settings.On
	if p.Old != nil {
		c.FormerURL = p.Old.ArchiveURL
	}
	return c
}

// Apply serves a Create or an Update. It retries while access is denied, since
// the role's policy may be seconds old and IAM is eventually consistent.
func (r *Resource) Apply(ctx context.Context, stack arn.ARN, p Properties) (err error) {
	start := time.Now()
	for range backoff.Attempts(ctx, backoff.Steady(r.Pause)) {
		err = r.applyOnce(ctx, stack, p)
		if err == nil {
			r.dropOldNames(ctx, stack, p)
			r.dropOldIceberg(ctx, stack, p)
		}
		if denialIn(err) == nil {
			return err
		}
		if time.Since(start) > r.GrantDelay {
			break
		}
	}
	return explainDenial(err, p)
}

// Delete drops the stack's table and view. It leaves S3 alone, except to empty the
// unused bucket of a stack whose creation is rolling back.
func (r *Resource) Delete(ctx context.Context, stack arn.ARN, p Properties) error {
	bucketErr := r.emptyUnusedBucket(ctx, stack, p)
	dropErr := Drop(ctx, r.Glue, p.claim(stack))
	return errors.Join(bucketErr, dropErr)
}

// dropOldNames ends a change of prefix or database, or its rollback. What it
// leaves does no harm to the archive, so it cannot fail the deploy.
//
// A new physical id would have CloudFormation ask for this, but then a rollback
// need not send the update that puts archive.json back.
func (r *Resource) dropOldNames(ctx context.Context, stack arn.ARN, p Properties) {
	if p.Old == nil || p.Old.Names == p.Names {
		return
	}
	if err := Drop(ctx, r.Glue, p.Old.claim(stack)); err != nil {
		r.Log.WarnContext(ctx, "the old table and view were left in place: drop them if they are this stack's",
			"database", p.Old.Names.Database, "names", p.Old.Names.all(), "error", err)
	}
}

// dropOldIceberg drops the Iceberg table's entry if the update turns it off, renames
// it, or moves the stack to another archive. Any other update leaves the entry alone.
func (r *Resource) dropOldIceberg(ctx context.Context, stack arn.ARN, p Properties) {
	if p.Old == nil || p.Old.Settings.Iceberg != settings.On {
		return
	}
	if p.Settings.Iceberg == settings.On && p.ArchiveURL == p.Old.ArchiveURL && p.Names == p.Old.Names {
		return
	}
	if err := dropIcebergIf(ctx, r.Glue, p.Old.Names, p.Old.claim(stack).iceberg().owns); err != nil {
		r.Log.WarnContext(ctx, "the old Iceberg table was left in Glue: if it is this stack's, "+howToDrop,
			"database", p.Old.Names.Database, "name", p.Old.Names.IcebergTable(), "error", err)
	}
}

func (r *Resource) applyOnce(ctx context.Context, stack arn.ARN, p Properties) error {
	if p.Names.Database == "" || p.Table == "" || !strings.HasPrefix(p.ArchiveURL, "s3://") {
		return errors.New("the resource needs the properties Database, TableName and ArchiveUrl, " +
			"which starts with s3://")
	}
	if err := p.Names.Check(); err != nil {
		return err
	}
	s, err := settings.Parse(p.Settings)
	if err != nil {
		return err
	}
	if err := r.checkWorkable(ctx, stack, p); err != nil {
		return err
	}
	stored, err := store.Open(p.ArchiveURL, func() (*s3.Client, error) { return r.S3, nil })
	if err != nil {
		return err
	}
	// A new mapping starts 24 hours back. If Kinesis holds older days, the maintainer adds them.
	yesterday := format.Today(time.Now()) - 1
	claim := p.claim(stack)
	// Whatever can refuse the change comes before the first write.
	m, err := archive.UpdateManifest(ctx, stored, func(m *archive.Manifest) error {
		if err := r.checkOwner(ctx, stored.URL(format.ManifestKey), m.Stack, stack); err != nil {
			return err
		}
		if err := s.Text.CheckKeepsMeaning(m.Settings); err != nil {
			return err
		}
		_, err := claim.check(ctx, r.Glue)
		if err != nil && !r.isRollbackToTakenNames(ctx, stack, err) {
			return err
		}
		// Only now, when the role's policy is known to be in force, does a denial mean that it cannot be asked.
		if err := r.checkSource(ctx, stack, p, s); err != nil {
			return err
		}
		if p.Old != nil && !m.Stored() { // the stack has run before, and can roll back to that
			if err := keepFormat(ctx, m, stored); err != nil {
				return err
			}
		}
		m.StackReads = p.ReadsFormat
		if p.Old != nil {
			m.StackReads = min(p.ReadsFormat, p.Old.ReadsFormat)
		}
		m.Database = p.Names.Database
		m.TablePrefix = p.Names.Prefix
		m.Cover(yesterday)
		return Deploy(ctx, m, stored, stack.String(), p.Table, s)
	})
	refused := errors.Is(err, errArchiveInUse) || errors.Is(err, settings.ErrWouldDropMore)
	if refused && r.isUndoingUpdate(ctx, stack) {
		// Refusing a rollback would leave the stack stuck. So the stack gets its
		// tables back, and archive.json stays as it is.
		m, err = archive.LoadManifest(ctx, stored)
	}
	if err != nil {
		return err
	}
	m.Cover(yesterday)
	err = Upsert(ctx, r.Glue, claim, s.Columns, *m.FirstDay)
	if r.isRollbackToTakenNames(ctx, stack, err) {
		r.Log.WarnContext(ctx, "the stack has rolled back without its table and view", "error", err)
		return nil
	}
	return err
}

// isRollbackToTakenNames reports whether err says that a rollback finds its names taken. The stack
// then goes without a table and a view, since a refusal would leave it stuck with the settings that failed.
func (r *Resource) isRollbackToTakenNames(ctx context.Context, stack arn.ARN, err error) bool {
	return errors.Is(err, errNameTaken) && r.isUndoingUpdate(ctx, stack)
}
