// Package scan reads JSON that is already in memory, without copying it.
//
// It checks the whole grammar, and is fuzzed against jsontext. Two things set
// it apart, besides speed: its errors never quote the input, which is private,
// and neither deep nesting nor bad Unicode is a syntax error, so that one odd
// record cannot cost a batch. It reads, validates and decodes a batch in about
// the time that jsontext takes for the tokens alone.
//
// The first error sticks: later calls return zero values and end every loop.
//
//	for more := s.Enter('{'); more; more = s.Next('}') {
//		name, _ := s.Name()
//		s.Skip()
//	}
//	return s.Err()
package scan

import "errors"

// ErrTruncated means that the input ended in the middle of a value.
var ErrTruncated = errors.New("the JSON ends in the middle of a value")

var (
	errValue  = errors.New("expected a JSON value")
	errString = errors.New("expected a string in double quotes")
	errColon  = errors.New("expected a colon after the name")
	errComma  = errors.New("expected a comma or a closing bracket")
)

// Scanner is a position in a piece of JSON.
type Scanner struct {
	data []byte
	pos  int
	err  error
}

// Reset starts again at data[pos].
func (s *Scanner) Reset(data []byte, pos int) { *s = Scanner{data: data, pos: pos} }

// Pos is the offset of the next unread byte, or of the error.
func (s *Scanner) Pos() int { return s.pos }

// Err is the first error met.
func (s *Scanner) Err() error { return s.err }

// Peek skips white space and returns the next byte, or 0 if there is none.
func (s *Scanner) Peek() byte {
	for ; s.pos < len(s.data); s.pos++ {
		if c := s.data[s.pos]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

// AtEnd reports whether nothing but white space is left.
func (s *Scanner) AtEnd() bool { return s.Peek() == 0 && s.pos == len(s.data) }

// Enter consumes an opening bracket and reports whether an element follows.
// If none does, it consumes the closing bracket too.
func (s *Scanner) Enter(opening byte) bool {
	if s.Peek() != opening {
		s.fail(errValue)
		return false
	}
	s.pos++
	switch s.Peek() {
	case opening + 2: // in ASCII, each closing bracket is two after its opening one
		s.pos++
		return false
	case 0:
		s.fail(errValue)
		return false
	}
	return true
}

// Next consumes a comma and returns true, or the closing bracket and returns false.
func (s *Scanner) Next(closing byte) bool {
	c := s.Peek()
	if c != ',' && c != closing {
		s.fail(errComma)
		return false
	}
	s.pos++
	return c == ','
}

// Name consumes a member's name and its colon. The results are those of String.
func (s *Scanner) Name() (name Text, valid bool) {
	name, traits := s.rawString()
	valid = true
	if traits != 0 {
		name, valid = s.normalize(name, traits)
	}
	if s.pos < len(s.data) && s.data[s.pos] == ':' {
		s.pos++
	} else {
		s.colon()
	}
	return name, valid
}

func (s *Scanner) colon() {
	if s.Peek() != ':' {
		s.fail(errColon)
		return
	}
	s.pos++
}

// Accept consumes literal if the very next bytes are equal to it. It lets a caller
// take a run of tokens that it expects in one step.
func (s *Scanner) Accept(literal string) bool {
	end := s.pos + len(literal)
	if end > len(s.data) || string(s.data[s.pos:end]) != literal {
		return false
	}
	s.pos = end
	return true
}

// Skip consumes one value of any kind and depth, and returns its source.
func (s *Scanner) Skip() []byte {
	first := s.Peek()
	start := s.pos
	if first == '"' { // the usual case needs no stack
		s.rawString()
		return s.data[start:s.pos]
	}
	closing := make([]byte, 0, 32) // a stack, not recursion: the input chooses the depth
	for {
		if n := len(closing); n > 0 && closing[n-1] == '}' {
			s.rawString()
			s.colon()
		}
		switch c := s.Peek(); c {
		case '{', '[':
			if s.Enter(c) {
				closing = append(closing, c+2)
				continue
			}
		case '"':
			s.rawString()
		case 't':
			s.word("true")
		case 'f':
			s.word("false")
		case 'n':
			s.word("null")
		default:
			s.number()
		}
		for len(closing) > 0 && !s.Next(closing[len(closing)-1]) {
			closing = closing[:len(closing)-1]
		}
		if s.err != nil {
			return nil
		}
		if len(closing) == 0 {
			return s.data[start:s.pos]
		}
	}
}

func (s *Scanner) word(word string) {
	for i := range len(word) {
		if s.pos == len(s.data) || s.data[s.pos] != word[i] {
			s.fail(errValue)
			return
		}
		s.pos++
	}
}

func (s *Scanner) number() {
	n, complete := numberPrefix(s.data[s.pos:])
	s.pos += n
	if !complete {
		s.fail(errValue)
	}
}

// IsNumber reports whether text is a number in JSON's syntax.
func IsNumber(text []byte) bool {
	n, complete := numberPrefix(text)
	return complete && n == len(text)
}

// numberPrefix returns how much of b follows the grammar of a number, and
// whether the number may end there.
func numberPrefix(b []byte) (n int, complete bool) {
	if n < len(b) && b[n] == '-' {
		n++
	}
	if n < len(b) && b[n] == '0' {
		n++
		complete = true
	} else {
		n, complete = digits(b, n)
	}
	if complete && n < len(b) && b[n] == '.' {
		n, complete = digits(b, n+1)
	}
	if complete && n < len(b) && b[n]|0x20 == 'e' {
		n++
		if n < len(b) && (b[n] == '+' || b[n] == '-') {
			n++
		}
		n, complete = digits(b, n)
	}
	return n, complete
}

func digits(b []byte, start int) (end int, found bool) {
	for end = start; end < len(b) && b[end]-'0' < 10; {
		end++
	}
	return end, end > start
}

// fail records the first error, and hides the rest of the input so that no
// other method has to check for one.
func (s *Scanner) fail(err error) {
	if s.err != nil {
		return
	}
	if s.pos == len(s.data) {
		err = ErrTruncated
	}
	s.data = s.data[:s.pos]
	s.err = err
}
