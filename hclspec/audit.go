package hclspec

func decodeAudit(_ string, b *block) {
	a := &b.Catalog.Audit
	a.Retain, a.RecordArguments = b.duration("retain", a.Retain), b.flag("record_arguments", false)
}
