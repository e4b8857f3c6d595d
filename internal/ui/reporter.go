package ui

import "context"

// Reporter hears what work has to say while it runs. Its result is returned, and does not go here.
// The methods may be called concurrently, and do not keep their arguments.
type Reporter interface {
	// Step counts one more of so many steps as done. A total of -1 is unknown.
	Step(total int)
	// Warn tells of something that the user may not intend, or that the work went on without.
	Warn(message string)
	// Problem tells of something that went wrong, and did not end the work.
	Problem(err error)
}

type reporterKey struct{}

// With returns a context whose work reports to r.
func With(ctx context.Context, r Reporter) context.Context {
	return context.WithValue(ctx, reporterKey{}, r)
}

// From returns the context's reporter, or one that says nothing.
func From(ctx context.Context) Reporter {
	if r, found := ctx.Value(reporterKey{}).(Reporter); found {
		return r
	}
	return Silent{}
}

// Quiet returns a context for a part of the work whose steps and problems are not the user's concern.
func Quiet(ctx context.Context) context.Context { return With(ctx, Silent{}) }

// Silent says nothing. A reporter embeds it to hear only some things.
type Silent struct{}

func (Silent) Step(int)      {}
func (Silent) Warn(string)   {}
func (Silent) Problem(error) {}
