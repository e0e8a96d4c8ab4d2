# The Hub refuses a licence id that it does not list. Any other is filed under `other`, with its name.
# It also lists the permissive ones of licences.py.
listed:
- cc-by-2.0
- cc-by-3.0
- cc-by-sa-3.0
- cc-by-sa-4.0
- cc-by-nc-2.0
- cc-by-nc-3.0
- cc-by-nc-4.0
- cc-by-nc-nd-3.0
- cc-by-nc-nd-4.0
- cc-by-nc-sa-2.0
- cc-by-nc-sa-3.0
- cc-by-nc-sa-4.0
- gpl-2.0
- gpl-3.0
- agpl-3.0
- lgpl-3.0
- mpl-2.0
- openrail
- unknown

links:
  ddi-research-use: https://ddi-dataset.github.io/
  scin-data-use: https://github.com/google-research-datasets/scin/blob/main/LICENSE
