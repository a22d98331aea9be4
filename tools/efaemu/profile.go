package efaemu

import (
	"fmt"
	"time"
)

// Profile names a type of EC2 instance.
type Profile string

// The profiles. Their devices and kinds of RDMA are those in the EC2 User Guide. Their PCI trees are made up.
const (
	P5   Profile = "p5"
	P5en Profile = "p5en"
	P4d  Profile = "p4d"
	C7gn Profile = "c7gn"
)

// Options returns the devices of the profile's largest instance. It panics if p is none of the constants.
func (p Profile) Options() Options {
	o, err := p.options()
	if err != nil {
		panic(err)
	}
	return o
}

// UnmarshalText accepts the name of a profile.
func (p *Profile) UnmarshalText(text []byte) error {
	*p = Profile(text)
	_, err := p.options()
	return err
}

func (p Profile) options() (o Options, err error) {
	switch p {
	case P5:
		o = Options{Devices: 32, NUMANodes: 2, DevicesPerSwitch: 4, NeedsRxCQData: true}
	case P5en:
		o = Options{Devices: 16, NUMANodes: 2, DevicesPerSwitch: 2}
	case P4d:
		o = Options{Devices: 4, NUMANodes: 2, DevicesPerSwitch: 1, NeedsRxCQData: true, NoRDMAWrite: true}
	case C7gn:
		o = Options{Devices: 1, NoRDMAWrite: true}
	default:
		return o, fmt.Errorf("efaemu: there is no profile %q; there are %s, %s, %s and %s", p, P5, P5en, P4d, C7gn)
	}
	o.RegistrationCost = time.Millisecond
	return o, nil
}
