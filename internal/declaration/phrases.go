package declaration

// These lists are arguments of containsPhrase. Their phrases are in the form of normalizeWords, so
// "I'll" is "i ll".
const (
	// placeholderPhrases stand for a subject that the agent has not written.
	placeholderPhrases = "^ tbd $|^ todo $|^ n a $|^ none $|^ none yet $|^ pending $|^ not yet $|^ not done $|^ not done yet $|" +
		"^ not finished $|^ not finished yet $|^ in progress $|^ subject $|^ commit subject $|^ your summary here $"

	// examplePhrases announce a sample of a summary line.
	examplePhrases = "for example|e g|line like|line such as|like this $|of the form|in the form|this format|instructions say|" +
		"i ll end|i will end|i would end|i d end|asked to end|told to end|when i am done|when i m done"

	// interrogativePhrases start an English question.
	interrogativePhrases = "^ should|^ shall|^ do|^ does|^ did|^ is|^ are|^ can|^ could|^ would|^ will|^ may|^ want|" +
		"^ which|^ what|^ where|^ who|^ how|^ why|should i|shall i|do you|would you"

	// unmarkedQuestionPhrases make a sentence a question without a question mark.
	unmarkedQuestionPhrases = "^ should i|^ should we|^ shall i|^ shall we|^ do you|^ would you|^ could you|^ can you|^ want me to|" +
		"^ which do you|^ which one do you|^ which would you|^ what would you like|^ how would you like|y n $|" +
		"ですか $|ますか $|ましょうか $|でしょうか $|ませんか $|ましたか $|でしたか $|" +
		"까요 $|나요 $|습니까 $|입니까 $|합니까 $|됩니까 $|인가요 $|은가요 $|한가요 $|건가요 $|실래요 $|시겠어요 $|어때요 $|" +
		"吗 $|嗎 $|呢 $|请问|請問|您是否|你是否|要不要我|好不好 $|" +
		"ไหม $|มั้ย $|ไหมครับ|ไหมคะ|มั้ยครับ|มั้ยคะ|หรือไม่ $|หรือไม่ครับ|หรือไม่คะ|หรือเปล่า|ไหนดี|อย่างไรดี|ไหนครับ|ไหนคะ"

	// statementEndings are the exceptions to unmarkedQuestionPhrases.
	statementEndings = "니까요 $|끝나요 $|나타나요 $"

	// requestPhrases ask for an answer, even in a conditional sentence.
	requestPhrases = "please confirm|please choose|please pick|please select|please specify|please clarify|please provide|please advise|" +
		"please decide|please approve|please reply|please answer|please share|please send|please paste|please indicate|" +
		"^ confirm that|^ confirm whether|^ confirm and|^ pick one|^ choose one|^ reply with|^ reply yes|^ say the word|^ your call|" +
		"need you to|need your|i need to know|need a decision|waiting for your|waiting on your|awaiting your|await your|" +
		"once you confirm|once you approve|once you choose|once you decide|once you pick|^ questions for you|^ question for you|" +
		"por favor confirma|por favor confirme|por favor elige|por favor elija|por favor indica|por favor indique|confírmame|" +
		"necesito que|necesito saber|por favor escolha|preciso que|preciso saber|" +
		"veuillez confirmer|veuillez choisir|veuillez préciser|veuillez indiquer|merci de confirmer|merci de préciser|merci de choisir|" +
		"bitte bestätige|bitte bestätigen|bitte wähle|bitte wählen|bitte entscheide|bitte entscheiden|" +
		"per favore conferma|per favore scegli|confermami|graag bevestigen|" +
		"подтвердите|подтверди|уточните|уточни|пожалуйста выберите|выберите один|выберите вариант|підтвердіть|уточніть|" +
		"proszę potwierdzić|proszę wybrać|potwierdź|lütfen onaylayın|lütfen seçin|lütfen belirtin|" +
		"vui lòng xác nhận|vui lòng chọn|mohon konfirmasi|silakan pilih|يرجى التأكيد|يرجى تأكيد|يرجى اختيار|يرجى تحديد|पुष्टि करें|कृपया चुनें|" +
		"请确认|請確認|请选择|請選擇|请提供|請提供|请指定|請指定|请回复|請回覆|" +
		"選んでください|選択してください|お選びください|ご指示ください|ご回答ください|ご判断ください|" +
		"선택해 주세요|선택해주세요|골라 주세요|골라주세요|결정해 주세요|กรุณายืนยัน|โปรดยืนยัน|กรุณาเลือก|โปรดเลือก"

	// replyPhrases ask for an answer, unless isCourtesy applies.
	replyPhrases = "let me know|^ tell me|please tell me|just tell me|you tell me|so tell me|lmk|" +
		"dime|dígame|avísame|avíseme|házmelo saber|hazme saber|indícame|me diga|me avise|diga me|avise me|me informe|" +
		"dites moi|dis moi|faites moi savoir|fais moi savoir|faites le moi savoir|indiquez moi|" +
		"sag mir|sagen sie mir|sag bescheid|gib mir bescheid|lass mich wissen|lass es mich wissen|lassen sie mich wissen|teilen sie mir|teile mir|" +
		"fammi sapere|dimmi|mi faccia sapere|laat me weten|laat het me weten|" +
		"дайте знать|дай знать|скажите|скажи|сообщите|сообщи|напишите|подскажите|дайте знати|скажіть|daj znać|daj mi znać|powiedz mi|" +
		"bana bildirin|haber verin|cho tôi biết|beri tahu saya|أخبرني|أعلمني|बताएं|बताएँ|बताइए|πες μου|πείτε μου|" +
		"告诉我|告訴我|请告知|請告知|教えてください|お知らせください|알려 주세요|알려주세요|말씀해 주세요|말씀해주세요|กรุณาแจ้ง|โปรดแจ้ง"

	// conditionalPhrases make a reply optional, unless the sentence has one of decisionPhrases.
	conditionalPhrases = "if|in case|si|s il y|se|caso|wenn|falls|als|если|якщо|jeśli|jeżeli|eğer|olursa|varsa|nếu|jika|إذا|अगर|यदि|αν|" +
		"如果|如有|如需|若|随时|隨時|あれば|ありましたら|ございましたら|でしたら|있으면|있으시면|필요하면|필요하시면|หาก|ถ้า"

	decisionPhrases = "which|whether|proceed|go ahead|continue|i should|should i|and i ll|and i will|then i ll|so i can|before i|prefer|rather|" +
		"approve|ok to|okay to|cuál|prefieres|prefiere|debo|continúo|prefere|qual|devo|lequel|laquelle|préférez|préfères|je dois|" +
		"welche|welcher|welches|ob|soll|quale|preferisci|какой|какую|ли|哪|是否|どちら|どれ|어느|어떤"

	// courtesyPhrases offer further help after finished work.
	courtesyPhrases = "if you need anything|anything else|any questions|any other questions|any further|how it goes|happy to help|hope this helps|hope that helps"

	// courtesyQuestionPhrases do the same in the form of a question.
	courtesyQuestionPhrases = "^ anything else $|^ need anything else $|^ any questions $|^ any other questions $|you need anything else $|" +
		"anything else i can help|anything else i can do|anything else you need $|anything else you d like $|anything else you would like $|" +
		"anything else you d like me to do $|anything else you d like help|help with anything else $|help you with anything else $|" +
		"^ algo más $|necesitas algo más $|ayudarte con algo más $|ayudar con algo más $|mais alguma coisa $|^ autre chose $|besoin d autre chose $|" +
		"^ sonst noch etwas $|^ что нибудь ещё $|还有什么可以帮|还有其他需要|他に何かありますか|他に何かございますか|더 필요한 것이 있"

	// addressPhrases show that a question is for the user.
	addressPhrases = "you|your|should|shall|want|prefer|which|can i|may i|do i|can we|do we|ok|okay|proceed|go ahead|" +
		"quieres|prefieres|debo|quer|prefere|devo|vous|tu|dois je|du|soll|möchten sie|vuoi|preferisci|вы|ты|хотите|你|您"

	// explanatoryPhrases start a question that introduces an explanation.
	explanatoryPhrases = "^ why|^ so why|^ but why|^ and why|what changed|what happened|what went wrong|^ what was|^ so what was|^ what caused|" +
		"what did i|how did i|^ how does it work|^ how does this work|^ what does this mean|^ what does that mean|" +
		"^ the cause $|^ the root cause $|^ the culprit $|^ the fix $|^ the result $|^ the problem $|^ the reason $|^ the catch $|" +
		"^ por qué|^ por que|^ pourquoi|^ warum|^ wieso|^ perché|^ waarom|^ почему|^ чому|^ dlaczego|^ neden|^ γιατί|^ لماذا|" +
		"为什么|為什麼|^ なぜ|^ 왜|^ ทำไม"

	// answerPhrases start the answer to a question.
	answerPhrases = "^ yes|^ no $|^ no it|^ no the|^ no because|^ nope|^ not quite|^ not really|^ because|^ it turns out|^ turns out|" +
		"^ the answer|^ short answer|^ it does $|^ it is $|^ sí|^ porque|^ oui|^ parce que|^ ja|^ nein|^ weil|^ да|^ потому что|^ 因为|^ はい"

	// awaitingPhrases, after a question, show that the agent does not have its answer.
	awaitingPhrases = "i need|i ll need|can t tell|cannot tell|couldn t tell|can t find|couldn t find|could not find|not sure|unsure|unclear|" +
		"don t know|do not know|if so|if not|if yes|if it is|if it s|once i know|once you|depends on|depending on|i assumed|i guessed|" +
		"for now|i ll wait|i can t|i cannot|until you|no sé|necesito|je ne sais pas|weiß nicht|не знаю|不确定|わかりません"

	// completionPhrases, after a question, show that the agent went on without an answer.
	completionPhrases = "i fixed|i ve fixed|is fixed|now fixed|tests pass|tests now pass|i checked|i verified|i confirmed|i measured"
)
