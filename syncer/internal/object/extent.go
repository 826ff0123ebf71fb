package object

// An Extent says how large some JSON is. Decoded, a small text can take a great deal of memory.
type Extent struct {
	Bytes, Maps, Values int32
	// Depth counts the maps and lists that lie within each other.
	Depth int32
}

// Measure reads valid JSON once, and allocates nothing.
func Measure(text string) Extent {
	extent, depth := Extent{Bytes: int32(len(text))}, int32(0) //nolint:gosec // No server stores gigabytes.
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case '{':
			extent.Maps++
			fallthrough
		case '[':
			depth++
			extent.Depth = max(extent.Depth, depth)
			fallthrough
		case ',':
			extent.Values++
		case '}', ']':
			depth--
		}
	}
	return extent
}

// Weight estimates the bytes that it takes to decode the object and to send it on. It is zero for nil.
func (o *Object) Weight() int64 {
	if o == nil {
		return 0
	}
	const perByte, perMap, perValue = 4, 336, 32
	return perByte*int64(o.extent.Bytes) + perMap*int64(o.extent.Maps) + perValue*int64(o.extent.Values)
}

// Extent is that of the object as it was read, even if it has lost its body since.
func (o *Object) Extent() Extent { return o.extent }
