# The usual headers, by role. Case, spaces and punctuation do not matter.

# In a table of predictions. `image` is an id here, and a file in a dataset's table.
truth: [label, labels, true_label, true_class, y_true, "true", truth, ground_truth, gt,
  target, reference, references, actual, diagnosis, class]
prediction: [prediction, predictions, predicted, predicted_label, predicted_class, predicted_diagnosis,
  pred, preds, pred_label, pred_class, y_pred, y_hat]
# These count only where none of `group`, below, is present.
other_scale: [skin_tone_class, monk, monk_tone, monk_skin_tone, monk_scale, mst]
# Several of each may be present, and any will do, so the first counts.
row_id: [id, hasher, md5hash, image_id, isic_id, ddi_id, image, image_name, file_name, file]
# These may hold anything, so they count only where they behave as ids.
likely_id: [img_id, img, img_name, image_file, ddi_file, sample_id, example_id, uid, uuid,
  path, image_path, img_path, file_path, fname]
link: [lesion_id, case_id]
# Of several, the first counts.
score: [prediction_probability, confidence, probability, prob, y_prob, y_score, score,
  probabilities, probs, proba, probas, y_proba, y_probs, scores, y_scores, softmax,
  pred_prob, pred_probs, pred_proba, predict_proba, y_pred_prob, y_pred_proba, pred_score,
  predicted_probability, predicted_prob, predicted_score, prediction_score, prediction_prob,
  positive_probability, prob_positive, prob_pos, model_score, risk_score, max_prob, conf,
  logit, logits, y_logit, y_logits, pred_logit, log_odds]

# In a dataset's table.
image: [image, file_name, file, path, file_path, image_path, image_file, image_name, img]
# Of several, the first counts.
id: [id, image_id, img_id, isic_id, md5hash, DDI_ID]
label: [label, labels, class, diagnosis, diagnostic, dx, target]
split: [split, partition]
# Under a header with one of these words, a column that names only the test rows holds a split too.
split_words: [split, subset, set, phase, fold, partition, usage, cohort, dataset]
# In a file that is given as --split.
split_file_id: [id, md5hash, image_id, image]

# In any table. PAD-UFES-20 spells it `fitspatrick`.
group: [group, skin_type, skin_tone, fitzpatrick, fitzpatrick_scale, fitzpatrick_type, fitzpatrick_skin_type,
  fitspatrick, fst, phototype]
source: [source, atlas]
# The surest comes first.
diagnosis: [diagnosis, dx, diagnostic, diagnose, diagnostico, final_diagnosis, true_diagnosis,
  histology, histopathology, pathology, disease, condition, lesion_type]

# In any table, these name a patient, case, visit or lesion, and so link rows.
id_words: [id, ids, identifier, uid, uuid, guid, key, code, ref, hash, "no", nr, num, number, nummer, numero]
# These name their kind alone, or with one of `id_words` before or after them.
nouns:
  patient: [patient, subject, participant, person, paciente, paziente, mrn, patient mrn, pid, subjid, usubjid]
  case: [case, accession]
  visit: [visit, encounter]
  lesion: [lesion, lesao]
# Alone these mean something else: `pT` is a tumour's stage, and `biopsy` says whether there was one.
nouns_of_ids:
  patient: [pt, pat, subj, patients, patienten, medical record, health record, chart, nhs]
  case: [specimen, biopsy, fall]
  visit: [admission, appointment, consultation, exam, examination]
  lesion: [mole]
