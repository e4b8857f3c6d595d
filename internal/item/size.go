package item

// Size estimates the bytes that DynamoDB counts for a value.
func (v Value) Size() int {
	switch v.Type() {
	case S:
		return len(v.Text())
	case B:
		return len(v.Text()) * 3 / 4
	case N:
		number, _ := v.Number()
		return (number.Digits()+1)/2 + 1
	case BOOL, NULL:
		return 1
	default:
		total := 3
		for member := range v.Members() {
			total += len(member.Name()) + member.Size() + 1
		}
		return total
	}
}
