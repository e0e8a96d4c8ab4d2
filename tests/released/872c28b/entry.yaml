hub_id: owner/name
revision: "0123456789012345678901234567890123456789"
name: A model
label_map:
  mel: malignant
