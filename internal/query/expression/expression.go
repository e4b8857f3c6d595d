// Package expression reads the expressions of a request to DynamoDB into the tree of package query.
//
// The grammar gives a syntax tree. A reader turns that into nodes, in which each placeholder has its name or value,
// and checks them. A filter, a key condition and a projection are then made from nodes.
package expression

import (
	"cmp"
	"fmt"
	"slices"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
)

// Error is the message of a ValidationException, in DynamoDB's words. It may quote the request, so do not log it.
type Error string

func (e Error) Error() string { return string(e) }

func errorf(text string, args ...any) error { return Error(fmt.Sprintf(text, args...)) }

// Request is the members of a request that make up its expressions. Nil means that a member was not given.
type Request struct {
	KeyConditionExpression    *string
	FilterExpression          *string
	ProjectionExpression      *string
	ExpressionAttributeNames  map[string]string
	ExpressionAttributeValues item.Value // a map
}

// Parsed is what the expressions of a request mean. It points into the request's values, and may be used concurrently.
type Parsed struct {
	Key        KeyCondition
	Filter     Filter
	Projection Projection
}

// Parse reads a request to a table with these keys. Its error is an Error.
func Parse(request Request, keys format.Keys) (Parsed, error) {
	given, err := newPlaceholders(request)
	if err != nil {
		return Parsed{}, err
	}
	key := reader{placeholders: given, member: "KeyConditionExpression"}
	filter := reader{placeholders: given, member: "FilterExpression"}
	projection := reader{placeholders: given, member: "ProjectionExpression"}
	keyRoot := key.readCondition(request.KeyConditionExpression)
	filterRoot := filter.readCondition(request.FilterExpression)
	projection.readProjection(request.ProjectionExpression)
	if err := cmp.Or(key.err, filter.err, projection.err, given.checkUsed()); err != nil {
		return Parsed{}, err
	}

	parsed := Parsed{Projection: projectionOf(projection.paths)}
	if filterRoot != nil {
		parsed.Filter.tree = query.And{filterRoot.condition()}
	}
	if keyRoot != nil {
		parsed.Key, err = keyConditionOf(keyRoot, keys)
	}
	return parsed, cmp.Or(err, checkKeyPaths(keys, filter.paths, projection.paths))
}

func checkKeyPaths(keys format.Keys, inFilter, inProjection []query.Path) error {
	for _, key := range []string{keys.Partition.Name, keys.Sort.Name} {
		entersKey := func(path query.Path) bool { return path[0].Name == key && len(path) > 1 }
		if slices.ContainsFunc(inProjection, entersKey) {
			return errorf("Key attributes must be scalars; list random access '[]' and map lookup '.' "+
				"are not allowed: Key: %s", key)
		}
		if slices.ContainsFunc(inFilter, func(path query.Path) bool { return path[0].Name == key }) {
			return errorf("Filter Expression can only contain non-primary key attributes: "+
				"Primary key attribute: %s", key)
		}
	}
	return nil
}

// Filter is a FilterExpression. The zero Filter keeps every item.
type Filter struct{ tree query.And }

// Keeps reports whether an item passes.
func (f Filter) Keeps(image item.Value) bool { return holds(f.tree, image) }

func holds(tree query.And, image item.Value) bool {
	return len(tree) == 0 || tree.Test(new(query.Candidate).Decoded(nil, query.Known{Image: image})) == query.Yes
}

// Projection is a ProjectionExpression. The zero Projection takes the whole item.
type Projection struct{ selection item.Selection }

// Append appends the chosen parts of an item as DynamoDB JSON.
func (p Projection) Append(dst []byte, image item.Value) []byte {
	if len(p.selection) > 0 {
		image = image.Select(p.selection)
	}
	return image.AppendDynamoDB(dst)
}

func projectionOf(paths []query.Path) Projection {
	root := item.Selection{}
	for _, path := range paths {
		selection := root
		for _, step := range path {
			choice := item.Choice{Name: step.Name, Index: step.Index, InList: step.Kind == query.ByIndex}
			if selection[choice] == nil {
				selection[choice] = item.Selection{}
			}
			selection = selection[choice]
		}
	}
	return Projection{root}
}
