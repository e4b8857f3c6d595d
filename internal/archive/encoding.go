package archive

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// MarshalJSON implements json.Marshaler. The name follows from the key.
func (f File) MarshalJSON() ([]byte, error) { return json.Marshal(f.Object) }

// UnmarshalJSON implements json.Unmarshaler.
func (f *File) UnmarshalJSON(content []byte) error {
	var stored store.Object
	if err := json.Unmarshal(content, &stored); err != nil {
		return err
	}
	key, _ := store.SplitVersionKey(stored.Key)
	name, isData := format.ParseDataKey(key)
	if !isData {
		return fmt.Errorf("%q is not the key of a data file", stored.Key)
	}
	*f = File{Object: stored, DataName: name}
	return nil
}

// storedProblem keeps of a Problem's cause its text, and what IsDamage says of it.
type storedProblem struct {
	URL    string `json:"object"`
	Cause  string `json:"problem"`
	Damage bool   `json:"damage"`
}

// MarshalJSON implements json.Marshaler.
func (p Problems) MarshalJSON() ([]byte, error) {
	stored := make(map[string]storedProblem, len(p))
	for key, problem := range p {
		stored[key] = storedProblem{URL: problem.URL, Cause: problem.Cause.Error(), Damage: IsDamage(problem)}
	}
	return json.Marshal(stored, jsontext.AllowInvalidUTF8(true)) // a cause can quote a damaged file
}

// UnmarshalJSON implements json.Unmarshaler.
func (p *Problems) UnmarshalJSON(content []byte) error {
	var stored map[string]storedProblem
	if err := json.Unmarshal(content, &stored); err != nil {
		return err
	}
	*p = Problems{}
	for key, problem := range stored {
		cause := errors.New(problem.Cause)
		if !problem.Damage {
			cause = notDamageError{cause}
		}
		(*p)[key] = &store.Problem{URL: problem.URL, Cause: cause}
	}
	return nil
}

// notDamageError is the cause of a problem that a good copy of the file would not end.
type notDamageError struct{ error }

func (notDamageError) Is(target error) bool { return target == store.ErrUnreadable }
