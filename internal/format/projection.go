package format

import "slices"

// Projection says which built-in columns to read. The others are null in the rows. The zero Projection reads all.
type Projection struct {
	omitted [len(builtins)]bool
}

var (
	// WithoutItems leaves out what makes up most of a file. It keeps all that orders rows, and picks among copies.
	WithoutItems = only(slices.Concat(IdentityColumns,
		[]string{"reason", "expires_at", "source_table", "excluded_attributes", "cast_errors"})...)
	// ReasonAndTimes is enough to count the rows of one file.
	ReasonAndTimes = only("reason", "deleted_at", "expires_at")

	partitionKeys = only("pk")
)

func only(names ...string) (p Projection) {
	for i := range builtins {
		p.omitted[i] = !slices.Contains(names, builtins[i].Name)
	}
	return p
}

// columns yields the positions of the built-in columns to read.
func (p Projection) columns(yield func(int) bool) {
	for i, omitted := range p.omitted {
		if !omitted && !yield(i) {
			return
		}
	}
}
