package object

import "hash/maphash"

// A Hash is a cheap digest that holds only within this process. The sum of several stands for them in any order.
type Hash uint64

var hashSeed = maphash.MakeSeed()

// HashOf hashes a value by what == compares.
func HashOf[V comparable](value V) Hash { return Hash(maphash.Comparable(hashSeed, value)) }
